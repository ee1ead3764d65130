"""Which questions train, choose the epoch, and are reported."""

from collections.abc import Callable
from functools import cache

from livlr.extractors.errors import LivlrError
from livlr.pipeline.config.schema import Splits
from livlr.pipeline.datasets.records import Dataset, Question
from livlr.pipeline.store.keys import text_key


def assign_splits(dataset: Dataset, settings: Splits, origin: Callable[[Question], str]) -> list[str | None]:
    """Each question's part in the run, or None for no part.

    Where the dataset is silent, the part follows from a hash of `origin`, the video's digest or source, and of nothing
    else. So copies and ranges of one file stay together, and neither a new video nor a new seed moves an old one.
    """
    questions = dataset.questions
    present = {question.split for question in questions} - {None}
    parts: dict[str | None, str] = {**dict.fromkeys(settings.train, "train"), settings.test: "test"}
    val = "val" if settings.val == "auto" and "val" in present - parts.keys() else settings.val
    parts[val] = "val"
    hold_out = val not in present

    @cache
    def drawn(name: str) -> float:
        return int(text_key(name)[:8], 16) / 16**8

    def by_hash(name: str) -> str:
        return (
            "val" if drawn(name) < settings.val_share else "test" if drawn(name) >= 1 - settings.test_share else "train"
        )

    # A row with an empty split goes where its video's other rows are.
    given = {origin(q): q.split for q in questions if q.split} if None in {q.split for q in questions} else {}
    assigned: list[str | None] = []
    for question in questions:
        split = question.split or given.get(origin(question))
        part = parts.get(split) if split else by_hash(origin(question))
        if part == "train" and hold_out and drawn(origin(question)) < settings.val_share:
            part = "val"
        assigned.append(part if question.answer is not None or question.split else None)
    return assigned


def require_splits(dataset: Dataset, settings: Splits) -> None:
    """Refuse to train when a split that the settings name is not there."""
    present = {question.split for question in dataset.questions}
    if present == {None} and (*settings.train, settings.test) == ("train", "test"):
        return
    named = {"train": settings.train, "val": [settings.val] if settings.val in ("train", "val", "test") else []}
    # A table may have rows to train on and none to report, but a benchmark is run for its score.
    named["test"] = [settings.test] if dataset.benchmark or settings.test != "test" else []
    for part, splits in named.items():
        for split in splits:
            if split not in present and (None not in present or split != part):
                lack = (
                    f"{dataset.split_file.format(split)} is missing"
                    if dataset.benchmark
                    else f'no row has the split "{split}"'
                )
                held = ", ".join(sorted(filter(None, present))) or "none"
                raise LivlrError(
                    f"{dataset.benchmark or 'The dataset'}: {lack}, and splits.{part} names it. "
                    "The splits that are there "
                    f"({held}) can take other parts, as in --set splits.train=val --set splits.test=test."
                )
