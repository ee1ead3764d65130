"""What the image networks share: their input, and making convolutions quick."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torchvision.transforms.v2 import functional as transforms

from livlr.extractors.compute import Compute

Images = NDArray[np.uint8]
"""[frames, height, width, 3], RGB."""

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def on_device(images: Images, batch_size: int, compute: Compute) -> Iterator[Tensor]:
    """Batches of [frames, 3, height, width], still uint8: a quarter of the bytes to move, and resized on arrival."""
    for batch in torch.from_numpy(images).split(batch_size):
        yield batch.to(compute.device, non_blocking=True).permute(0, 3, 1, 2)


def imagenet_input(images: Tensor, size: tuple[int, int], compute: Compute) -> Tensor:
    resized = transforms.resize(images, list(size), antialias=True).float() / 255
    return transforms.normalize(resized, IMAGENET_MEAN, IMAGENET_STD).to(
        compute.dtype, memory_format=torch.channels_last
    )


def fitted_size(height: int, width: int, short_side: int, long_side: int) -> tuple[int, int]:
    """The size with the given short side, or smaller if the long side would pass its limit. Halves round up."""
    scale = min(short_side / min(height, width), long_side / max(height, width))
    return max(1, int(height * scale + 0.5)), max(1, int(width * scale + 0.5))


def fold_norm(convolution: Any, norm: Any) -> None:
    """Move a batch norm's stored statistics into the convolution before it. The caller then skips the norm."""
    convolution.weight, convolution.bias = nn.utils.fuse_conv_bn_weights(
        convolution.weight, convolution.bias, norm.running_mean, norm.running_var, 1e-5, norm.weight, norm.bias
    )


def fold_resnet_norms(resnet: nn.Module) -> None:
    """Fold every norm of a torchvision or timm ResNet, where each is declared right after its convolution."""
    for parent in list(resnet.modules()):
        children = list(parent.named_children())
        for (_, convolution), (name, norm) in pairwise(children):
            if isinstance(convolution, nn.Conv2d) and hasattr(norm, "running_var"):
                fold_norm(convolution, norm)
                setattr(parent, name, nn.Identity())


def place(network: nn.Module, compute: Compute) -> Any:
    return network.to(device=compute.device, dtype=compute.dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]
