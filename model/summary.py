"""What `plus` adds for pixels: a whole clip's features, summed up over time and handed straight to the head.

From few videos this short path learns actions far better than the long one through the graphs and the fusion.
"""

import math

import torch
from torch import Tensor, nn

from livlr.model.layers import masked_mean

WAVES = 3
GAIN = 0.1
"""So many inputs would soon drown the question."""


def time_waves(frames: int, waves: int, device: torch.device) -> Tensor:
    """[F, waves]: cosines of one half period over the clip, of two, and so on."""
    time = (torch.arange(frames, device=device) + 0.5) / frames
    return torch.cos(math.pi * time[:, None] * torch.arange(1, waves + 1, device=device))


def moments(frames: Tensor, mask: Tensor) -> Tensor:
    """Each feature's mean, its spread, and its slow changes: from [V, F, size] to [V, 2 + WAVES, size]."""
    mean = masked_mean(frames, mask)[:, None]
    change = (frames - mean) * mask[..., None]
    spread = masked_mean(change.square(), mask).sqrt()[:, None]
    waves = time_waves(frames.shape[1], WAVES, frames.device).to(change).T @ change / frames.shape[1]
    return torch.cat([mean, spread, waves], 1)


class ClipSummary(nn.Module):
    centre: Tensor
    scale: Tensor

    def __init__(self, size: int, width: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(2 + WAVES, size))
        self.register_buffer("scale", torch.ones(2 + WAVES, 1))
        self.project = nn.Linear((2 + WAVES) * size, width, bias=False)
        nn.init.zeros_(self.project.weight)

    def fit(self, frames: Tensor, mask: Tensor) -> None:
        """Give each of the moments the same weight."""
        variance, mean = torch.var_mean(moments(frames, mask), 0, correction=0)
        self.centre.copy_(mean)
        self.scale.copy_((variance.mean(1, keepdim=True) + 1e-3).rsqrt())

    def forward(self, frames: Tensor, mask: Tensor) -> Tensor:
        return GAIN * self.project(((moments(frames, mask) - self.centre) * self.scale).flatten(1))
