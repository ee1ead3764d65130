"""Small videos and datasets, and where the optional inputs are."""

import csv
import os
import shutil
import tarfile
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
COLOURS = {"red": (220, 30, 30), "green": (30, 200, 30), "blue": (30, 30, 220)}
FAST = [
    "frames.count=2",
    "objects.short_side=32",
    "model.width=16",
    "train.epochs=12",
    "train.batch_size=6",
    "train.learning_rate=0.01",
]


def public_data(name):
    """A file or folder of the public data, which is not ours to ship."""
    if "LIVLR_TEST_DATA" not in os.environ:
        pytest.skip("LIVLR_TEST_DATA does not name a folder of the public test data")
    return Path(os.environ["LIVLR_TEST_DATA"]) / name


def unpacked(name, folder):
    with tarfile.open(public_data(f"{name}.tar.xz")) as archive:
        archive.extractall(folder, filter="data")
    return folder / name


def from_environment(variable, what):
    return os.environ.get(variable) or pytest.skip(f"{variable} does not name {what}")


def program(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


def numbered(count, height=48, width=64):
    """Frames that all differ, and that move, so that encoders use every kind of frame."""
    base = np.random.default_rng(0).integers(0, 255, (height // 8, width // 8, 3), np.uint8).repeat(8, 0).repeat(8, 1)
    return [np.roll(base, index, 1) // 2 + np.uint8(index % 128) for index in range(count)]


def write_video(path, frames, codec="libx264", rate=10, times=None, options=None, container=None, prepare=None):
    """`times` are in milliseconds. `prepare` may change the container and the stream before anything is written."""
    with av.open(str(path), "w", options=container or {}) as file:
        stream = file.add_stream(codec, rate, options=options or ({"g": "12", "bf": "2"} if codec == "libx264" else {}))
        stream.cctx.height, stream.cctx.width = frames[0].shape[:2]
        stream.cctx.pix_fmt = {"gif": "rgb8", "mjpeg": "yuvj420p"}.get(codec, "yuv420p")
        if times:
            stream.codec_context.time_base = Fraction(1, 1000)
        if prepare:
            prepare(file, stream)
        for index, image in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image), "rgb24")
            if times:
                frame.pts, frame.time_base = times[index], Fraction(1, 1000)
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    return path


def write_table(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list({name: None for row in rows for name in row}))
        writer.writeheader()
        writer.writerows(rows)
    return path


def read_table(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def colour_video(path, colour, seed):
    noise = np.random.default_rng(seed).integers(-25, 25, (6, 6, 8, 3)).repeat(8, 1).repeat(8, 2)
    return write_video(path, list((np.array(COLOURS[colour]) + noise).astype(np.uint8)))


def make_dataset(folder, videos=24):
    """Each video has a colour, which only its pixels tell, and an animal, which only its caption tells."""
    folder.mkdir(parents=True)
    questions, captions = [], []
    for number in range(videos):
        colour, animal = list(COLOURS)[number % 3], ("dog", "cat")[number // 3 % 2]
        name, split = f"v{number}.avi", "test" if number < 6 else "val" if number < 9 else "train"
        colour_video(folder / name, colour, number)
        questions.append(
            {"video": name, "question": "what colour is it?", "answer": colour, "type": "colour", "split": split}
        )
        questions.append({"video": name, "question": "who runs?", "answer": animal, "type": "animal", "split": split})
        captions += [{"video": name, "text": f"a {animal} runs"}, {"video": name, "text": "the man sleeps"}]
    write_table(folder / "questions.csv", questions)
    write_table(folder / "captions.csv", captions)
    return folder
