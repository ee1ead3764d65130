"""Building blocks that several parts of the model share."""

from itertools import groupby

import torch
from torch import Tensor, nn
from torch.nn import functional

from livlr.model.inputs import Texts


def take(rows: Tensor, index: Tensor) -> Tensor:
    """`rows[index]`, by the operator whose gradient is quick and, on the CPU, deterministic."""
    return rows.index_select(0, index.flatten()).unflatten(0, index.shape)


def masked_mean(nodes: Tensor, mask: Tensor) -> Tensor:
    """The mean of the real nodes of [..., n, d]; zero where there are none. The mask may hold weights."""
    weights = mask / mask.sum(-1, keepdim=True).clamp(min=1e-6)
    return (weights.to(nodes.dtype)[..., None, :] @ nodes).squeeze(-2)


def masked_softmax(logits: Tensor, mask: Tensor) -> Tensor:
    """A softmax over the real entries of the last axis; all zero where there are none."""
    return logits.masked_fill(~mask, torch.finfo(logits.dtype).min).softmax(-1) * mask


def normalise(raw: Tensor) -> Tensor:
    """Layer-normalise stored float16 features. It has no parameters, so no gradient is computed for them."""
    device = raw.device.type
    is_mixed = torch.amp.is_autocast_available(device) and torch.is_autocast_enabled(device)
    dtype = torch.get_autocast_dtype(device) if is_mixed else torch.get_default_dtype()
    return functional.layer_norm(raw.to(dtype), raw.shape[-1:])


class Standardiser(nn.Module):
    """Normalises visual features and, if enabled, takes out what all the training videos have in common."""

    mean: Tensor
    scale: Tensor

    def __init__(self, size: int, enabled: bool) -> None:
        super().__init__()
        self.enabled = enabled
        self.register_buffer("mean", torch.zeros(size) if enabled else None)
        self.register_buffer("scale", torch.ones(size) if enabled else None)

    def fit(self, raw: Tensor) -> None:
        if self.enabled and len(raw):
            variance, mean = torch.var_mean(normalise(raw).float(), 0, correction=0)
            self.mean.copy_(mean)
            # The mean variance damps features that hardly varied in training and might later.
            self.scale.copy_((variance + variance.mean() + 1e-4).rsqrt())

    def forward(self, raw: Tensor) -> Tensor:
        features = normalise(raw)
        return features.sub_(self.mean.to(features)).mul_(self.scale.to(features)) if self.enabled else features


class Dropout(nn.Dropout):
    """torch draws a whole random number for each element, which on the CPU costs more than the layer before it."""

    def forward(self, input: Tensor) -> Tensor:
        if input.is_cuda or not self.training or not self.p:
            return super().forward(input)
        bits = torch.empty(input.numel() // 4 + 1, dtype=torch.int64).random_(-(2**63), None).view(torch.int16)
        kept = bits[: input.numel()].view(input.shape) >= int(self.p * 2**16) - 2**15
        return input * kept.to(input.dtype).div_(1 - self.p)


class Projection(nn.Sequential):
    def __init__(self, inputs: int, width: int, dropout: float) -> None:
        super().__init__(nn.Linear(inputs, width), nn.LayerNorm(width), nn.ReLU(), Dropout(dropout))


class BiLstm(nn.Module):
    """Each text's two last states (eq. 8 and 14).

    The directions are separate LSTMs over right-padded rows, the second of them reversed. That gives what a packed
    sequence would, and keeps the fused kernels, which packing loses on the CPU.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.forwards = nn.LSTM(width, width // 2, batch_first=True)
        self.backwards = nn.LSTM(width, width // 2, batch_first=True)

    def forward(self, tokens: Tensor, texts: Texts) -> Tensor:
        """From the projected tokens [P, d] to [S, d]."""
        last = texts.mask.sum(1, keepdim=True) - 1
        steps = torch.arange(texts.index.shape[1], device=tokens.device)
        directions = (self.forwards, texts.index), (self.backwards, texts.index.gather(1, (last - steps).clamp(min=0)))
        # Texts run together if they are within twice each other's length. On a GPU, padding costs less than a call.
        states, start, shortest = [], 0, 32 if tokens.is_cuda else 1
        for _, run in groupby(texts.lengths, lambda length: max(length, shortest).bit_length()):
            lengths = list(run)
            rows = slice(start, start := start + len(lengths))
            outputs = torch.cat([lstm(take(tokens, index[rows, : max(lengths)]))[0] for lstm, index in directions], -1)
            states.append(outputs.take_along_dim(last[rows, :, None], 1).squeeze(1))
        return torch.cat(states)
