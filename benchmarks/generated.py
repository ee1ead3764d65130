"""Generated inputs for the benchmarks. The stand-in checkpoints and the small dataset are those of the tests."""

import os
import random
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np

from livlr.extractors.words import Text
from livlr.pipeline.config.loading import load_config
from livlr.pipeline.job import Job
from livlr.pipeline.stages import items
from livlr.pipeline.stages.planning import plan_clips, plan_texts
from livlr.pipeline.stages.weights import needed_checkpoints

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
import commands
import media
import standins

__all__ = ["BERT", "Work", "commands", "media", "msrvtt_job", "standins", "write_msrvtt_shapes"]
Work = Callable[[], int]
"""What a benchmark times. It returns how many items it did."""
BERT = [f"tokens.weights={os.environ['LIVLR_TEST_BERT']}"] if "LIVLR_TEST_BERT" in os.environ else []
"""For a machine that cannot download it."""
WORDS = [f"w{number}" for number in range(3000)]
PHRASES = 2000


def msrvtt_job(folder: Path, *overrides: str) -> Job:
    """A job on what `write_msrvtt_shapes` wrote. No network is loaded, so any file serves as weights."""
    weights = needed_checkpoints(load_config("paper-msrvtt"), ["appearance", "objects", "roles"])
    settings = [*BERT, "extract.shard_videos=64", *(f"{setting}={folder / 'placeholder'}" for setting in weights)]
    job = Job.open(folder, load_config("paper-msrvtt", None, settings), folder / "store")
    return Job(job.data, load_config("paper-msrvtt", None, [*settings, *overrides]), job.corpus, job.features)


def write_msrvtt_shapes(folder: Path, videos: int) -> None:
    """A dataset and a store of random features: a video has 64 frames of 10 objects, 12 captions and 24 questions."""
    rng, numbers = random.Random(0), np.random.default_rng(0)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "placeholder").write_text("no weights")
    questions, captions = [], []
    for video in map("{}.mp4".format, range(videos)):
        (folder / video).write_text(video)
        captions += [{"video": video, "text": " ".join(rng.choices(WORDS, k=rng.randint(9, 17)))} for _ in range(12)]
        for _ in range(24):
            asked = " ".join(rng.choices(WORDS, k=rng.randint(4, 12)))
            split = "val" if video == "0.mp4" else "train"
            questions.append(
                {"video": video, "question": asked, "answer": WORDS[len(questions) % 1000], "split": split}
            )
    media.write_table(folder / "questions.csv", questions)
    media.write_table(folder / "captions.csv", captions)

    job = msrvtt_job(folder)
    features, pool = job.features, numbers.standard_normal((2000, 2048)).astype(np.float16)

    def rows(count: int, width: int = 2048) -> np.ndarray:
        return pool[(start := rng.randrange(len(pool) - count)) : start + count, :width]

    def objects(_: object) -> dict:
        return {
            "features": rows(640).reshape(64, 10, -1),
            "boxes": np.sort(numbers.random((64, 10, 2, 2), np.float32), 2).reshape(64, 10, 4),
            "scores": numbers.random((64, 10), np.float32),
            "mask": np.ones((64, 10), bool),
            "label": numbers.integers(0, 60, (64, 10), np.int32),
            "labels": np.array([("red", word) for word in rng.sample(WORDS[:PHRASES], 60)], np.bytes_),
            "frame_size": np.array([320, 240], np.int32),
        }

    def tokens(text: str) -> dict:
        words = Text.of(text).words
        pieces = np.arange(len(words), dtype=np.int32)[:, None] + np.array([0, 1], np.int32)
        return {
            "features": rows(len(words), 768),
            "word_pieces": pieces,
            "words": np.array([*map(items.word_id, words)]),
        }

    def roles(text: str) -> dict:
        spans = [(3, 0, 3), (3, 3, 4), (3, 4, 6), (7, 7, 8), (7, 8, len(text.split()))]
        return {"spans": np.array(spans, np.int32), "roles": np.array(["ARG0", "V", "ARG1", "V", "ARG1"], np.bytes_)}

    make = {"appearance": lambda _: {"features": rows(64)}, "objects": objects, "tokens": tokens, "roles": roles}
    texts = plan_texts(features, job.corpus.questions, [f"red {word}" for word in WORDS[:PHRASES]])
    for work in plan_clips(features, job.corpus.keys).work + texts.work:
        for stage in work.stages:
            features.shelf(stage).write({key: make[stage](item) for key, item in work.items.items()}, {})
