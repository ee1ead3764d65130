"""A folder of images as a video."""

import re
from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from livlr.pipeline.video.clips import Clip, Sample, UnreadableVideo, assemble, check_size, sample_indices

IMAGE_SUFFIXES = {".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff"}


def frame_files(clip: Clip) -> list[Path]:
    """The clip's images in order, with frame_2 before frame_10."""
    listing = _listing(clip.path, clip.path.stat().st_mtime_ns)
    if clip.numbers is not None:
        first, last = clip.numbers
        listing = [(number, path) for number, path in listing if first <= number <= last]
    if not listing:
        raise UnreadableVideo(
            "the folder holds no images" + (" numbered {} to {}".format(*clip.numbers) if clip.numbers else "")
        )
    return [path for _, path in listing]


@lru_cache(maxsize=8)
def _listing(folder: Path, changed: int) -> list[tuple[int, Path]]:
    def natural(path: Path) -> list[str | int]:
        return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"(\d+)", path.stem.casefold()))]

    images = [path for path in folder.iterdir() if path.suffix.lower() in IMAGE_SUFFIXES and path.name[0] != "."]
    return [(int(["-1", *re.findall(r"\d+", path.stem)][-1]), path) for path in sorted(sorted(images), key=natural)]


def sample_folder(clip: Clip, count: int, fps: float | None) -> Sample:
    if fps is None and (clip.start is not None or clip.end is not None):
        raise UnreadableVideo("a folder of frames has no clock: to use start and end, set frames.folder_fps")
    files = frame_files(clip)
    times = [index / (fps or 1) for index in range(len(files))]
    indices = sample_indices(times, len(files) / (fps or 1), clip, count)
    return assemble({index: read_image(files[index], count) for index in set(indices)}, indices, times)


def read_image(path: Path, count: int = 1) -> NDArray[np.uint8]:
    """RGB and upright. Pillow, unlike OpenCV, gives the size before decoding and refuses a file that is cut short."""
    from PIL import Image, ImageOps

    try:
        with Image.open(path) as image:
            check_size(image.width, image.height, count)
            if image.mode.startswith("I;16"):
                return np.repeat((np.asarray(image) >> 8).astype(np.uint8)[..., None], 3, -1)
            return np.array(ImageOps.exif_transpose(image).convert("RGB"))
    except (OSError, Image.DecompressionBombError) as error:
        raise UnreadableVideo(f"{path.name} cannot be read as an image: {error}") from error
