"""Time, memory and open files of whole runs, on tiny generated videos and small stand-in networks.

python benchmarks/scale.py EMPTY_FOLDER --videos 10000 100000      25 questions a video
python benchmarks/scale.py EMPTY_FOLDER --memory 2                 train within 2 GB on a store of twice that
"""

import argparse
import os
import random
import resource
import time
from contextlib import suppress
from pathlib import Path

import psutil
from generated import commands, media, msrvtt_job, standins, write_msrvtt_shapes

from livlr.flows.server import prefect_api
from livlr.pipeline.progress import Progress
from livlr.pipeline.store.files import size_of
from livlr.pipeline.training.stage import train

QUESTIONS = 25
SMALL = ["model.streams=object", "frames.count=1", "objects.short_side=32", "objects.count=2", "model.width=16"]


def write_dataset(folder: Path, videos: int) -> None:
    """Each video is one of three encoded clips, made a file of its own by a trailing box that decoders skip."""
    folder.mkdir(parents=True)
    rng, colours = random.Random(0), list(media.COLOURS)
    clips = [media.colour_video(folder / f"{colour}.mp4", colour, 0).read_bytes() for colour in colours]
    with (folder / "questions.csv").open("w") as table:
        print("video,question,answer", file=table)
        for number in range(videos):
            (folder / f"{number}.mp4").write_bytes(clips[number % 3] + b"\0\0\0\x0cfree" + number.to_bytes(4))
            for _ in range(QUESTIONS):
                print(f"{number}.mp4,what colour is {rng.randrange(videos)},{colours[number % 3]}", file=table)


def watch(name: str, arguments: list[object], variables: dict[str, str]) -> None:
    started, run = time.monotonic(), commands.spawn(*arguments, env=os.environ | variables)
    process, memory, files, busy = psutil.Process(run.pid), 0, 0, 0.0
    while run.poll() is None:
        with suppress(psutil.Error):
            memory, files = max(memory, process.memory_info().rss), max(files, process.num_fds())
            busy = sum(process.cpu_times()[:4])
        time.sleep(0.1)
    commands.finish(run)
    print(f"| {name} | {time.monotonic() - started:,.1f} | {busy:,.1f} | {memory / 1e9:.2f} GB | {files} |", flush=True)


def whole_runs(folder: Path, counts: list[int]) -> None:
    weights = [
        f"tokens.weights={standins.bert(folder / 'bert', width=16, layers=4)}",
        f"objects.weights={standins.detr(folder / 'detr')}",
    ]
    options = ["--preset", "lite", *commands.sets(*weights, *SMALL, "train.epochs=1", "train.batch_size=1024")]
    print("| Run | Seconds | CPU seconds | Peak memory | Most open files |", "|---" * 5 + "|", sep="\n")
    with prefect_api() as variables:
        for count in counts:
            write_dataset(own := folder / str(count), count)
            run = ["run", own, *options, "--store", own / "store", "--out", own / "out"]
            watch(f"{count:,} videos, {count * QUESTIONS:,} questions", run, variables)
            watch("The same, all cached", run, variables)


def streaming(folder: Path, gigabytes: float) -> None:
    write_msrvtt_shapes(folder, int(2 * gigabytes * 1e9 / 2.9e6))
    small = ["model.variant=plus", "model.width=16", "model.heads=4", "train.questions_per_video=24"]
    job = msrvtt_job(folder, *small, "train.epochs=1", "device=cpu")
    resource.setrlimit(resource.RLIMIT_DATA, (int(gigabytes * 1e9),) * 2)
    train(job, job.train_key(), Progress())
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    print(f"An epoch over {size_of(folder / 'store') / 1e9:.1f} GB of shards peaked at {peak / 1e9:.1f} GB.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--videos", type=int, nargs="+", default=[10_000, 100_000])
    parser.add_argument("--memory", type=float, help="in gigabytes")
    arguments = parser.parse_args()
    if arguments.memory:
        streaming(arguments.folder.absolute(), arguments.memory)
    else:
        whole_runs(arguments.folder.absolute(), arguments.videos)
