"""Whole trainings at MSRVTT-QA's size, on random features. It is meant for a GPU, and writes 20 GB.

python benchmarks/epochs.py EMPTY_FOLDER [--videos 6608]
"""

import argparse
import time
from pathlib import Path

from generated import msrvtt_job, write_msrvtt_shapes

from livlr.pipeline.progress import Progress
from livlr.pipeline.training.card import Card
from livlr.pipeline.training.stage import train

VARIANTS = {"paper": [], "plus": ["model.variant=plus", "model.heads=4"]}


def main(folder: Path, videos: int) -> None:
    write_msrvtt_shapes(folder, videos + 1)
    for name, overrides in VARIANTS.items():
        job, started = msrvtt_job(folder, *overrides, "train.epochs=3"), time.monotonic()
        train(job, job.train_key(), Progress())
        epochs = [epoch.seconds for epoch in Card.read(job.features.store.folder("train", job.train_key())).history]
        print(
            f"{name}: epochs of {len(job.corpus.usable('train')):,} questions took",
            ", ".join(f"{seconds:.1f}" for seconds in epochs),
            f"s, and loading and saving {time.monotonic() - started - sum(epochs):.1f} s.",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--videos", type=int, default=6608, help="of 24 questions each")
    arguments = parser.parse_args()
    main(arguments.folder.absolute(), arguments.videos)
