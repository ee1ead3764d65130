"""Which questions share a batch. Those about one video go together, so that the video is encoded once for them all."""

import random
from collections.abc import Iterator, Sequence

from livlr.pipeline.datasets.records import Question
from livlr.pipeline.video.clips import Clip

EVALUATION_QUESTIONS, EVALUATION_VIDEOS = 128, 32


def _by_video(questions: Sequence[Question]) -> Iterator[list[list[int]]]:
    """For open-ended questions and then for multiple-choice ones: their indices, clip by clip."""
    for has_choices in (False, True):
        groups: dict[Clip, list[int]] = {}
        for index, question in enumerate(questions):
            if bool(question.choices) == has_choices:
                groups.setdefault(question.clip, []).append(index)
        if groups:
            yield list(groups.values())


def training_batches(questions: Sequence[Question], size: int, per_video: int, rng: random.Random) -> list[list[int]]:
    """One epoch: every question once, in runs of up to `per_video` about one video, in batches of nearly equal size."""
    batches = []
    for groups in _by_video(questions):
        runs = []
        for group in groups:
            rng.shuffle(group)
            runs += [group[start : start + per_video] for start in range(0, len(group), per_video)]
        rng.shuffle(runs)
        order = [index for run in runs for index in run]
        count = -(-len(order) // size)
        batches += [share(order, part, count) for part in range(count)]
    rng.shuffle(batches)
    return batches


def evaluation_batches(questions: Sequence[Question]) -> list[list[int]]:
    """Every question once. A video is split between batches only if it has more questions than a batch holds."""
    batches = []
    for groups in _by_video(questions):
        batch: list[int] = []
        videos = 0
        for group in sorted(groups, key=len):  # videos with like numbers of questions pad each other least
            for start in range(0, len(group), EVALUATION_QUESTIONS):
                run = group[start : start + EVALUATION_QUESTIONS]
                if len(batch) + len(run) > EVALUATION_QUESTIONS or videos == EVALUATION_VIDEOS:
                    batches.append(batch)
                    batch, videos = [], 0
                batch, videos = batch + run, videos + 1
        batches.append(batch)
    return batches


def share[T](batch: list[T], part: int, parts: int) -> list[T]:
    """One of `parts` consecutive shares of a batch. It may be empty."""
    return batch[len(batch) * part // parts : len(batch) * (part + 1) // parts]
