"""What every detector gives."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Detections:
    """One frame's objects, best first. There may be fewer than were asked for, or none."""

    features: NDArray[np.float32]  # [objects, 2048]
    boxes: NDArray[np.float32]  # [objects, 4], x1 y1 x2 y2 in the frame's own pixels
    classes: list[str]
    scores: NDArray[np.float32]
    attributes: list[str]  # empty strings from a detector that has none
    attribute_scores: NDArray[np.float32]

    @property
    def phrases(self) -> list[str]:
        return [f"{attribute} {name}".strip() for attribute, name in zip(self.attributes, self.classes, strict=True)]


class Detector(Protocol):
    batch_size: int

    def __call__(self, images: NDArray[np.uint8]) -> list[Detections]:
        """For RGB frames of one size, [frames, height, width, 3]."""
