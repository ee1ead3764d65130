"""A clip, and the rule that says which of its frames are used."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from livlr.extractors.errors import LivlrError
from livlr.pipeline import limits


class UnreadableVideo(LivlrError):
    """The message is the reason alone: whoever reports it names the video."""


class Clip(NamedTuple):
    path: Path
    """A video file, a GIF or a folder of frames."""
    start: float | None = None
    """Seconds after the first frame."""
    end: float | None = None
    numbers: tuple[int, int] | None = None
    """For a folder: the numbers in the names of the first and the last frame."""


@dataclass(frozen=True)
class Sample:
    images: NDArray[np.uint8]
    """[distinct frames, height, width, 3], RGB and upright. A short clip repeats frames, which are kept once."""
    order: list[int]
    """For each sampled frame, its index in `images`."""
    times: list[float]
    """For each sampled frame, its seconds after the video's first frame."""


def sample_indices(times: Sequence[float], duration: float, clip: Clip, count: int) -> list[int]:
    """Frame k of `count` is frame floor((k + 0.5) * total / count) of those in the clip's range."""
    if not times:
        raise UnreadableVideo("it has no frames")
    if clip.start and clip.start >= duration:
        raise UnreadableVideo(f"the range starts at {clip.start:g} s, but the video ends at {duration:g} s")
    slack = 1e-6
    first = bisect_left(times, (clip.start or 0) - slack)
    total = (len(times) if clip.end is None else bisect_left(times, clip.end - slack)) - first
    if total <= 0:  # the range lies between two frames, so the earlier one is on screen throughout
        first, total = bisect_right(times, clip.start or 0) - 1, 1
    return [first + (2 * k + 1) * total // (2 * count) for k in range(count)]


def check_size(width: int, height: int, count: int) -> None:
    if width * height > limits.FRAME_PIXELS:
        raise UnreadableVideo(
            f"its frames are {width}x{height}, over the limit of {limits.FRAME_PIXELS:,} pixels; scale it down"
        )
    if 3 * width * height * count > limits.SAMPLE_BYTES:
        raise UnreadableVideo(
            f"{count} frames of {width}x{height} pass {limits.SAMPLE_BYTES >> 30} GB; lower frames.count"
        )


def assemble(images: dict[int, NDArray[np.uint8]], indices: list[int], times: Sequence[float]) -> Sample:
    """Stack the sampled frames, emptying `images` on the way. If their size changes, the first one's size holds."""
    rows = {index: row for row, index in enumerate(sorted(set(indices)))}
    shape = images[indices[0]].shape
    stacked = np.empty((len(rows), *shape), np.uint8)
    for index, row in rows.items():
        image = images.pop(index)
        if image.shape != shape:
            import cv2

            image = np.asarray(cv2.resize(image, (shape[1], shape[0]), interpolation=cv2.INTER_AREA), np.uint8)
        stacked[row] = image
    return Sample(stacked, [rows[index] for index in indices], [times[index] for index in indices])
