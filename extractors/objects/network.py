"""The bottom-up attention Faster R-CNN (ResNet-101 C4, Visual Genome), under its checkpoint's own names.

It was trained in Caffe, and differs from torchvision's and Detectron2's networks in ways that load without complaint
and give wrong answers. Each such place has a comment here and a test.
"""

import math
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.ops import clip_boxes_to_image, nms, roi_pool

from livlr.extractors.compute import Compute
from livlr.extractors.images import fold_norm, place
from livlr.extractors.objects.bottom_up import PIXEL_MEAN, Regions
from livlr.extractors.pretrained import load_strictly, read_state

CLASSES, ATTRIBUTES, ANCHORS, STRIDE = 1600, 400, 12, 16
CANDIDATES, PROPOSAL_NMS = 6000, 0.7


class Convolution(nn.Conv2d):
    """A convolution whose norm is folded into it once it has been loaded."""

    def __init__(self, inputs: int, outputs: int, size: int, stride: int = 1) -> None:
        super().__init__(inputs, outputs, size, stride, padding=size // 2, bias=False)
        self.norm = nn.BatchNorm2d(outputs)

    def rectified(self, x: Tensor, shortcut: Tensor | None = None) -> Tensor:
        """ReLU(convolution + shortcut). cuDNN does that in one pass over memory."""
        if not x.is_cuda:
            return (self(x) if shortcut is None else self(x).add_(shortcut)).relu_()
        rest: tuple[Any, ...] = (self.bias, self.stride, self.padding, self.dilation, self.groups)
        if shortcut is None:
            return torch.cudnn_convolution_relu(x, self.weight, *rest)
        return torch.cudnn_convolution_add_relu(x, self.weight, shortcut, 1, *rest)


class Bottleneck(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.shortcut = Convolution(inputs, outputs, 1, stride) if inputs != outputs else nn.Identity()
        self.conv1 = Convolution(inputs, outputs // 4, 1, stride)  # the stride is here, not in the 3x3
        self.conv2 = Convolution(outputs // 4, outputs // 4, 3)
        self.conv3 = Convolution(outputs // 4, outputs, 1)

    def forward(self, x: Tensor) -> Tensor:
        return self.conv3.rectified(self.conv2.rectified(self.conv1.rectified(x)), self.shortcut(x))


def _stage(blocks: int, inputs: int, outputs: int, stride: int) -> nn.Sequential:
    return nn.Sequential(
        Bottleneck(inputs, outputs, stride), *(Bottleneck(outputs, outputs, 1) for _ in range(blocks - 1))
    )


class Backbone(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.ModuleDict({"conv1": Convolution(3, 64, 7, 2)})
        self.pool = nn.MaxPool2d(3, 2, ceil_mode=True)  # Caffe's: no padding, and it rounds up
        self.res2, self.res3, self.res4 = _stage(3, 64, 256, 1), _stage(4, 256, 512, 2), _stage(23, 512, 1024, 2)

    def forward(self, pixels: Tensor) -> Tensor:
        return self.res4(self.res3(self.res2(self.pool(self.stem["conv1"](pixels).relu_()))))


class Anchors(nn.Module):
    """They come from the file. Those that the configuration would generate may not be the ones it was trained with."""

    def __init__(self) -> None:
        super().__init__()
        self.cell_anchors = nn.ParameterList([torch.empty(ANCHORS, 4)])

    def forward(self, rows: int, columns: int) -> Tensor:
        cell = self.cell_anchors[0]
        y, x = torch.meshgrid(
            torch.arange(rows, device=cell.device), torch.arange(columns, device=cell.device), indexing="ij"
        )
        return (STRIDE * torch.stack([x, y, x, y], -1)[:, :, None] + cell).flatten(0, 2)


class ProposalGenerator(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.anchor_generator = Anchors()
        self.rpn_head = nn.ModuleDict(
            {
                "conv": nn.Conv2d(1024, 512, 3, padding=1),
                "objectness_logits": nn.Conv2d(512, ANCHORS, 1),
                "anchor_deltas": nn.Conv2d(512, 4 * ANCHORS, 1),
            }
        )

    def forward(self, maps: Tensor, size: tuple[int, int], count: int) -> list[Tensor]:
        hidden = self.rpn_head["conv"](maps).relu_().float().permute(0, 2, 3, 1)
        # As matrix products, because a GPU's float32 convolutions keep only ten bits of their inputs.
        layers: list[Any] = [self.rpn_head["objectness_logits"], self.rpn_head["anchor_deltas"]]
        logits, deltas = (functional.linear(hidden, own.weight.flatten(1), own.bias).flatten(1) for own in layers)
        moved = move_boxes(self.anchor_generator(*maps.shape[2:]), deltas.unflatten(1, (-1, 4)))
        scores, best = logits.topk(min(CANDIDATES, logits.shape[1]))
        boxes = clip_boxes_to_image(moved.take_along_dim(best[..., None], 1), size)
        real = (boxes[..., 2:] > boxes[..., :2]).all(-1)
        counts = real.sum(1).tolist()
        frames = zip(boxes[real].split(counts), scores[real].split(counts), strict=True)
        return [best_survivors(*frame, count) for frame in frames]


def best_survivors(boxes: Tensor, scores: Tensor, count: int) -> Tensor:
    """The first `count` boxes that NMS keeps, of boxes that are sorted best first.

    No box suppresses a better one, so the worse ones are looked at only if the better ones do not suffice.
    """
    looked_at = 4 * count
    while len(kept := nms(boxes[:looked_at], scores[:looked_at], PROPOSAL_NMS)) < count and looked_at < len(boxes):
        looked_at *= 3
    return boxes[kept[:count]]


class BoxPredictor(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.cls_score, self.bbox_pred = nn.Linear(2048, CLASSES + 1), nn.Linear(2048, 4 * CLASSES)
        add_attribute_layers(self)


def add_attribute_layers(predictor: nn.Module) -> None:
    predictor.cls_embedding = nn.Embedding(CLASSES + 1, 256)
    predictor.fc_attr = nn.Linear(2048 + 256, 512)
    predictor.attr_score = nn.Linear(512, ATTRIBUTES + 1)


class RoiHeads(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.res5 = _stage(3, 1024, 2048, 1)
        self.box_predictor = BoxPredictor()

    def forward(self, feature_map: Tensor, proposals: Tensor, chunk: int, dtype: torch.dtype) -> Tensor:
        """Each proposal's 2048 features, from one frame's float32 map [1, 1024, rows, columns]."""
        features = []
        for boxes in proposals.split(chunk):
            pooled = roi_pool(feature_map, [boxes], 14, 1 / STRIDE).to(dtype)  # the maximum of each cell, not RoIAlign
            # res5 has stride 1 and dilation 2 on this 14x14 grid. That is the same as no dilation on each of its four
            # interleaved 7x7 grids, for which the convolution kernels are faster.
            grids = pooled.view(-1, 1024, 7, 2, 7, 2).permute(0, 3, 5, 2, 4, 1).reshape(-1, 7, 7, 1024)
            output = self.res5(grids.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
            features.append(output.reshape(-1, 14 * 14, 2048).mean(1).float())
        return torch.cat(features)


def move_boxes(boxes: Tensor, deltas: Tensor) -> Tensor:
    size = boxes[..., 2:] - boxes[..., :2]
    centre = deltas[..., :2] * size + (boxes[..., :2] + 0.5 * size)
    size = deltas[..., 2:].clamp(max=math.log(1000 / 16)).exp() * size
    return torch.cat([centre - 0.5 * size, centre + 0.5 * size], -1)


class FasterRcnn(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.backbone, self.proposal_generator, self.roi_heads = Backbone(), ProposalGenerator(), RoiHeads()


class NativeEngine:
    def __init__(self, weights: Path, compute: Compute, proposals: int) -> None:
        self.compute, self.proposals = compute, proposals
        self.batch_size = 8 if compute.on_gpu else 1
        self.chunk = 600 if compute.on_gpu else 16
        self.delta_units = torch.tensor([10, 10, 5, 5], device=compute.device)
        with torch.device("meta"):
            network = self.network = FasterRcnn()
        load_strictly(network, read_state(weights), weights)
        for module in list(network.modules()):
            if isinstance(module, Convolution):
                fold_norm(module, module.norm)
                del module.norm
        network.to(compute.device)
        # Whatever yields a box or a score stays in float32.
        for part in (network.backbone, network.proposal_generator.rpn_head["conv"], network.roi_heads.res5):
            place(part, compute)
        self.predictor: nn.Module | None = network.roi_heads.box_predictor

    def __call__(self, pixels: Tensor, given: Tensor | None = None) -> list[Regions]:
        size, dtype = (pixels.shape[2], pixels.shape[3]), self.compute.dtype
        centred = pixels - pixels.new_tensor(PIXEL_MEAN)[:, None, None]
        maps = self.network.backbone(centred.to(dtype, memory_format=torch.channels_last))
        proposed = self.network.proposal_generator(maps, size, self.proposals) if given is None else [given] * len(maps)
        heads, regions = self.network.roi_heads, []
        for feature_map, proposals in zip(maps, proposed, strict=True):
            features = heads(feature_map[None].float().contiguous(), proposals, self.chunk, dtype)
            logits = heads.box_predictor.cls_score(features)
            # Only the best class's box is needed, so only its four rows of the layer are applied.
            layer, best = heads.box_predictor.bbox_pred, logits[:, :-1].argmax(1)
            deltas = (
                torch.einsum("rcd,rd->rc", layer.weight.view(CLASSES, 4, -1)[best], features)
                + layer.bias.view(CLASSES, 4)[best]
            )
            regions.append(Regions(features, logits, move_boxes(proposals, deltas / self.delta_units)))
        return regions
