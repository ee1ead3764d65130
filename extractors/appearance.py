"""A ResNet's pooled features for whole frames."""

from pathlib import Path

import numpy as np
import torch
import torchvision
from numpy.typing import NDArray
from torch import nn

from livlr.extractors.compute import Compute
from livlr.extractors.images import Images, fold_resnet_norms, imagenet_input, on_device, place
from livlr.extractors.pretrained import load_strictly, read_state

SIZE = (224, 224)
"""The whole frame is squeezed into this. A centre crop would lose whatever happens at the sides."""


class ResNet:
    def __init__(self, name: str, weights: Path, compute: Compute) -> None:
        """`name` is one of torchvision's architectures, and `weights` has its layout, which timm's files share."""
        self.compute = compute
        self.batch_size = 256 if compute.on_gpu else 8
        with torch.device("meta"):
            network = torchvision.models.get_model(name)
        # Files from before torch counted batches lack these counters, which inference never reads.
        counters = {key: torch.tensor(0) for key in network.state_dict() if key.endswith("num_batches_tracked")}
        load_strictly(network, counters | read_state(weights), weights)
        network.fc = nn.Identity()
        fold_resnet_norms(network)
        self.network = place(network, compute)

    @torch.inference_mode()
    def __call__(self, images: Images) -> NDArray[np.float32]:
        """[frames, 2048]"""
        batches = on_device(images, self.batch_size, self.compute)
        return (
            torch.cat([self.network(imagenet_input(batch, SIZE, self.compute)) for batch in batches])
            .float()
            .cpu()
            .numpy()
        )
