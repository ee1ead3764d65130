"""The demo's synthetic dataset: H.264 clips of one coloured shape that drifts, and grows or shrinks.

The captions say nothing of the answers, so only the pixels can give them, and the last needs the order of the frames.
"""

import csv
import itertools
import random
from collections.abc import Iterable
from pathlib import Path

import av
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from livlr.extractors.errors import LivlrError
from livlr.pipeline.store.files import publishing

SETTINGS = ("frames.count=4", "objects.short_side=240", "train.epochs=24")
"""These clips are easy: more frames, larger ones or longer training would only cost time."""
WIDTH, HEIGHT, FRAMES = 320, 240, 24
COLOURS = {"red": (220, 40, 40), "green": (40, 180, 70), "blue": (50, 90, 230), "yellow": (240, 215, 40)}
SHAPES = {"circle": 64, "square": 4, "triangle": 3}
QUESTIONS = {"colour": "what colour is the shape?", "shape": "which shape is it?", "change": "does it grow or shrink?"}
CAPTIONS = (
    "a shape drifts across the screen",
    "something slides over a plain background",
    "an object is moving slowly",
)
ABOUT = "A synthetic dataset, made by `livlr demo`.\n"


def make_demo(folder: Path) -> tuple[Path, dict[str, str]]:
    """Write the dataset unless it is there. Returns a video that is not in it, and the truth about that video."""
    about, new_video, new_facts = folder / "about.txt", folder / "new.mp4", ("blue", "triangle", "grow")
    if not about.is_file() or about.read_text() != ABOUT:
        if folder.exists():
            raise LivlrError(f"{folder} is not the demo's, so it is left alone. Use another --out.")
        with publishing(folder) as temporary:
            temporary.mkdir()
            _write_dataset(temporary)
            write_video(temporary / new_video.name, _scene(*new_facts, random.Random("new")))
    return new_video, dict(zip(QUESTIONS.values(), new_facts, strict=True))


def _write_dataset(folder: Path) -> None:
    rng = random.Random(0)
    kinds = list(itertools.product(COLOURS, SHAPES, ("grow", "shrink")))
    videos = (
        [("train", kind) for kind in kinds * 3]
        + [("val", kind) for kind in rng.sample(kinds, 12)]
        + [("test", kind) for kind in kinds]
    )
    questions, captions = [["video", "question", "answer", "type", "split"]], [["video", "text"]]
    for number, (split, facts) in enumerate(videos):
        name = f"{number:03}.mp4"
        write_video(folder / name, _scene(*facts, rng))
        questions += [
            [name, text, fact, kind, split] for (kind, text), fact in zip(QUESTIONS.items(), facts, strict=True)
        ]
        captions += [[name, text] for text in rng.sample(CAPTIONS, 2)]
    for name, rows in (("questions.csv", questions), ("captions.csv", captions)):
        with (folder / name).open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows(rows)
    (folder / "about.txt").write_text(ABOUT)


def _scene(colour: str, shape: str, change: str, rng: random.Random) -> list[NDArray[np.uint8]]:
    background = (rng.randint(20, 110),) * 3
    paint = tuple(channel + rng.randint(-15, 15) for channel in COLOURS[colour])
    radii = np.linspace(rng.uniform(22, 34), rng.uniform(75, 95), FRAMES)[:: 1 if change == "grow" else -1]
    ends = [(rng.uniform(100, WIDTH - 100), rng.uniform(100, HEIGHT - 100)) for _ in range(2)]
    turn, frames = rng.uniform(-15, 15), []
    for (x, y), radius in zip(np.linspace(ends[0], ends[1], FRAMES), radii, strict=True):
        image = Image.new("RGB", (WIDTH, HEIGHT), background)
        ImageDraw.Draw(image).regular_polygon((x, y, radius), SHAPES[shape], turn, fill=paint)
        frames.append(np.asarray(image))
    return frames


def write_video(path: Path, frames: Iterable[NDArray[np.uint8]], rate: int = 12) -> None:
    """RGB frames as H.264."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", rate, options={"preset": "veryfast", "threads": "1"})
        for index, image in enumerate(frames):
            if index == 0:
                stream.cctx.height, stream.cctx.width = image.shape[:2]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "rgb24")))
        container.mux(stream.encode())
