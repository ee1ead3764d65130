"""What every reader yields. Nothing after the readers knows which kind of dataset it has."""

from dataclasses import dataclass, field
from typing import NamedTuple

from livlr.pipeline.video.clips import Clip


class Cue(NamedTuple):
    """A piece of a video's text. Without times it holds for the whole video."""

    text: str
    start: float | None = None
    end: float | None = None


class Question(NamedTuple):
    id: str
    video: str
    """The video's name, as the dataset gives it."""
    clip: Clip
    question: str
    answer: str | None = None
    split: str | None = None
    type: str | None = None
    choices: tuple[str, ...] = ()
    context: str = ""
    """Text for this question alone."""
    source: str | None = None
    """What the video was cut from, if known. Videos of one source are held out together."""
    sentences: tuple[str, ...] = ()
    """The text that the model is given. Readers leave it empty, and the settings decide it."""


@dataclass
class Dataset:
    questions: list[Question]
    captions: dict[str, list[Cue]] = field(default_factory=dict)
    """By the video's name."""
    problems: list[str] = field(default_factory=list)
    """Rows that cannot be used as they stand, each with its place and cause."""
    benchmark: str | None = None
    """A benchmark's videos have the text that it ships and no other, and its contexts are gold knowledge."""
    split_file: str = ""
    """For a benchmark, the name of a split's file, with {} for the split."""
    captions_give_answers: bool = False
    """The questions were written from these captions."""
    type_groups: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """Unions of question types that the benchmark also reports."""


def answer_key(answer: str) -> str:
    """Answers are compared by this, so "Dog" and "dog" are one."""
    return answer.casefold()
