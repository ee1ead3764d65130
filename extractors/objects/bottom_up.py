"""The bottom-up detector's preprocessing and final selection, which both of its engines share."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor
from torch.nn import functional
from torchvision.ops import clip_boxes_to_image, nms

from livlr.extractors.compute import Compute
from livlr.extractors.errors import LivlrError
from livlr.extractors.images import Images, fitted_size, on_device
from livlr.extractors.objects.detections import Detections

PIXEL_MEAN = (102.9801, 115.9465, 122.7717)
"""Blue, green, red."""
SMALLEST_SIDE = 8
"""The stem has no output for less."""
LAST_NMS = 0.7


@dataclass(frozen=True)
class Regions:
    """One frame's proposals, as the network's head sees them."""

    features: Tensor  # [proposals, 2048]
    logits: Tensor  # [proposals, classes + 1], with the background last
    boxes: Tensor  # [proposals, 4], refined for the best class that is not the background


class Labelled(NamedTuple):
    """The same proposals, each with its best class and attribute."""

    features: Tensor
    boxes: Tensor
    scores: Tensor
    classes: Tensor
    attribute_scores: Tensor
    attributes: Tensor | None


class Engine(Protocol):
    compute: Compute
    batch_size: int
    predictor: Any
    """The module that has the three attribute layers, or None."""

    def __call__(self, pixels: Tensor, given: Tensor | None = None) -> list[Regions]:
        """For float32 BGR frames of 0 to 255; `given` boxes take the place of the network's own proposals."""


def read_names(path: Path) -> list[str]:
    """One name a line. Of synonyms with commas between them, the first is used."""
    return [line.partition(",")[0].strip() for line in path.read_text(encoding="utf-8-sig").strip().splitlines()]


def preprocess(images: Tensor, short_side: int, long_side: int) -> Tensor:
    """RGB uint8 [frames, 3, height, width] to what an engine takes.

    The original resized floats, without antialiasing.
    """
    size = [max(side, SMALLEST_SIDE) for side in fitted_size(images.shape[2], images.shape[3], short_side, long_side)]
    return functional.interpolate(images.flip(1).float(), size, mode="bilinear", align_corners=False)


def select(boxes: Tensor, scores: Tensor, count: int, overlap: float) -> Tensor:
    """The best `count` boxes under class-agnostic NMS, which is loosened, up to a limit, until that many survive."""
    while len(kept := nms(boxes, scores, overlap)) < count and overlap < LAST_NMS:
        overlap = min(round(overlap + 0.1, 6), LAST_NMS)
    return kept[:count]


@dataclass
class BottomUp:
    engine: Engine
    classes: list[str]
    attributes: list[str]
    count: int
    short_side: int
    long_side: int
    nms: float

    def __post_init__(self) -> None:
        self.batch_size = self.engine.batch_size

    @torch.inference_mode()
    def __call__(self, images: Images) -> list[Detections]:
        found = []
        for batch in on_device(images, self.batch_size, self.engine.compute):
            pixels = preprocess(batch, self.short_side, self.long_side)
            # A GPU is given the work of the whole batch before anything waits for it.
            labelled = [self._label(regions) for regions in self.engine(pixels)]
            found += [self._best(own, pixels.shape[2:], batch.shape[2:]) for own in labelled]
        return found

    def _label(self, regions: Regions) -> Labelled:
        _require(self.classes, regions.logits.shape[1] - 1, "objects.class_names")
        scores, classes = regions.logits.softmax(1)[:, :-1].max(1)
        if (layers := self.engine.predictor) is None:
            return Labelled(regions.features, regions.boxes, scores, classes, torch.zeros_like(scores), None)
        # The class that conditions the attribute may be the background. "No attribute" goes before the softmax.
        hidden = layers.fc_attr(torch.cat([regions.features, layers.cls_embedding(regions.logits.argmax(1))], 1)).relu()
        probabilities = layers.attr_score(hidden)[:, :-1].softmax(1)
        _require(self.attributes, probabilities.shape[1], "objects.attribute_names")
        return Labelled(regions.features, regions.boxes, scores, classes, *probabilities.max(1))

    def _best(self, own: Labelled, resized: torch.Size, original: torch.Size) -> Detections:
        boxes, scores = clip_boxes_to_image(own.boxes.cpu(), resized), own.scores.cpu()
        kept = select(boxes, scores, self.count, self.nms)
        scale = torch.tensor([original[1] / resized[1], original[0] / resized[0]] * 2)

        def names(indices: Tensor, among: list[str]) -> list[str]:
            return [among[index] for index in indices.cpu()[kept].tolist()]

        return Detections(
            features=own.features[kept].cpu().numpy(),
            boxes=(boxes[kept] * scale).numpy(),
            classes=names(own.classes, self.classes),
            scores=scores[kept].numpy(),
            attributes=[""] * len(kept) if own.attributes is None else names(own.attributes, self.attributes),
            attribute_scores=own.attribute_scores.cpu()[kept].numpy(),
        )


def _require(names: list[str], expected: int, setting: str) -> None:
    if len(names) != expected:
        raise LivlrError(
            f"{setting} lists {len(names)} names, but the detector has {expected}, not counting the background."
        )
