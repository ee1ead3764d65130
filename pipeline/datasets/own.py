"""A user's own dataset: a table of questions, and perhaps a table of captions beside it."""

import os
import re
from collections import defaultdict
from functools import cache
from pathlib import Path

from livlr.extractors.errors import LivlrError
from livlr.pipeline import limits
from livlr.pipeline.datasets.records import Cue, Dataset, Question, answer_key
from livlr.pipeline.datasets.tables import Row, find_table, read_table
from livlr.pipeline.reading import tidy
from livlr.pipeline.video.clips import Clip

SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validate", "validation", "dev", "development"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}


def read_own(table: Path) -> Dataset:
    dataset = Dataset([])
    videos = Videos(table.parent)
    first_row: dict[str, int] = {}
    for index, (number, row) in enumerate(read_table(table, ("video", "question"), dataset.problems)):
        try:
            question = _question(row, row.get("id", str(index)), videos)
            if (earlier := first_row.setdefault(question.id, number)) != number:
                raise LivlrError(
                    f'the id "{question.id}" is also that of row {earlier}. Give each row its own, or none an id.'
                )
            dataset.questions.append(question)
        except LivlrError as error:
            dataset.problems.append(f"{table}, row {number}: {error}")
    if captions := find_table(table.parent, "captions"):
        _read_captions(captions, videos, dataset)
    return dataset


class Videos:
    """Finds the files that a table names. A name is only ever a path on this machine."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.path = cache(self._path)
        self.clip = cache(Clip)  # rows about one clip share one object
        self._names = cache(self._tidy_names)

    def _path(self, name: str) -> Path:
        if re.match(r"[A-Za-z][\w+.-]+://", name):
            raise LivlrError(f'"{name}" is an address. Download the video, and give its path.')
        path = Path(os.path.normpath(self.folder / os.path.expanduser(name.replace("\\", "/"))))  # noqa: PTH111
        return self._as_on_disk(path)

    def _as_on_disk(self, path: Path) -> Path:
        """Cells are tidied, but names on disk are not: macOS decomposes accents, and puts odd spaces in its own."""
        if os.path.exists(path) or path == path.parent:  # noqa: PTH110 (Path.exists raises if the name is too long)
            return path
        parent = self._as_on_disk(path.parent)
        return parent / self._names(parent).get(path.name, path.name)

    @staticmethod
    def _tidy_names(folder: Path) -> dict[str, str]:
        return {tidy(path.name): path.name for path in folder.iterdir()} if os.path.isdir(folder) else {}  # noqa: PTH112


def _question(row: Row, id_: str, videos: Videos) -> Question:
    if missing := [name for name in ("video", "question") if name not in row]:
        raise LivlrError(f"its {missing[0]} is empty.")
    split = row.get("split")
    if split is not None and split.lower() not in SPLIT_NAMES:
        raise LivlrError(f'"{split}" is not a split. Use train, val or test.')
    numbered = sorted(
        (int(name[7:]), text) for name, text in row.items() if name[:7] == "choice_" and name[7:].isdecimal()
    )
    choices, answer = tuple(text for _, text in numbered), row.get("answer")
    if choices and answer is not None:
        answer = next((choice for choice in choices if answer_key(choice) == answer_key(row["answer"])), None)
        if answer is None:
            raise LivlrError(f'the answer "{row["answer"]}" is not among its choices. Give the right choice\'s text.')
    question = Question(
        id=id_,
        video=row["video"].replace("\\", "/"),
        clip=videos.clip(videos.path(row["video"]), *time_range(row.get("start"), row.get("end"))),
        question=row["question"],
        answer=answer,
        split=split and SPLIT_NAMES[split.lower()],
        type=row.get("type"),
        choices=choices,
        context=row.get("context", ""),
    )
    check_question(question)
    return question


def check_question(question: Question) -> None:
    if not question.question:
        raise LivlrError("the question is empty.")
    if len(question.choices) == 1 or len(question.choices) > limits.CHOICES:
        raise LivlrError(
            f"a question needs no choices, or 2 to {limits.CHOICES}, and this has {len(question.choices)}."
        )
    check_length(
        "question, answer or choice",
        max(question.question, question.answer or "", *question.choices, key=len),
        limits.QUESTION_CHARACTERS,
    )
    check_length("context", question.context, limits.TEXT_CHARACTERS)


def check_length(what: str, text: str, limit: int) -> None:
    if len(text) > limit:
        raise LivlrError(f"a {what} has {len(text):,} characters, over the limit of {limit:,}.")


def time_range(start: str | None, end: str | None) -> tuple[float | None, float | None]:
    first, last = (None if text is None else _seconds(text) for text in (start, end))
    if last is not None and last <= (first or 0):
        raise LivlrError(f"the end ({end}) is not after the start ({start or 0}).")
    return first, last


def _seconds(text: str) -> float:
    """12.5, 12,5, 12.5s, 1:30 and 0:01:30. A bare 1,500 could be either of two numbers."""
    match = re.fullmatch(r"((?:\d+:){0,2})((?:\d+(?:[.,]\d*)?|\.\d+)(?:[eE][+-]?\d\d?)?) ?s?", text)
    if not match or re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
        raise LivlrError(f'"{text}" is not a time. Write seconds, such as 90.5, or mm:ss, such as 1:30.')
    larger = reversed(match[1].split(":")[:-1])
    whole = sum(int(part) * 60**power for power, part in enumerate(larger, 1))
    return round(whole + float(match[2].replace(",", ".")), 6)


def _read_captions(table: Path, videos: Videos, dataset: Dataset) -> None:
    cues: dict[Path, list[Cue]] = defaultdict(list)
    for number, row in read_table(table, ("video", "text"), dataset.problems):
        try:
            if "video" not in row:
                raise LivlrError("its video is empty.")
            if "text" in row:
                check_length("caption", row["text"], limits.TEXT_CHARACTERS)
                cues[videos.path(row["video"])].append(Cue(row["text"], *time_range(row.get("start"), row.get("end"))))
        except LivlrError as error:
            dataset.problems.append(f"{table}, row {number}: {error}")
    dataset.captions = {q.video: cues[q.clip.path] for q in dataset.questions if q.clip.path in cues}
    if cues and dataset.questions and not dataset.captions and not any(path.exists() for path in cues):
        dataset.problems.append(
            f"{table}: none of its videos exists. "
            f'Name them as the questions do, such as "{dataset.questions[0].video}".'
        )
