"""Small pictures of a clip. This runs in the decoder processes, so it imports no torch."""

import io

from PIL import Image

from livlr.pipeline.video.clips import Clip
from livlr.pipeline.video.decoding import sample_clip

SIZE = (192, 144)


def thumbnails(clip: Clip, shown: int, count: int, folder_fps: float | None) -> list[tuple[float, bytes]]:
    """The time and a JPEG of the middle frame of each of `shown` equal stretches of the `count` sampled frames."""
    sample, pictures = sample_clip(clip, count, folder_fps), []
    for frame in ((2 * k + 1) * count // (2 * shown) for k in range(shown)):
        image, jpeg = Image.fromarray(sample.images[sample.order[frame]]), io.BytesIO()
        image.thumbnail(SIZE)
        image.save(jpeg, "JPEG", quality=75)
        pictures.append((sample.times[frame], jpeg.getvalue()))
    return pictures
