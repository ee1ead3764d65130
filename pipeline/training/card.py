"""model.json: all that a trained model needs beside its weights. Reading it needs no torch."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from livlr.extractors.errors import LivlrError
from livlr.model.architecture import Sizes
from livlr.pipeline.config.schema import Config
from livlr.pipeline.datasets.records import Question, answer_key
from livlr.pipeline.store.files import read_json

FORMAT_VERSION = 1
CARD, WEIGHTS = "model.json", "model.safetensors"


class Epoch(BaseModel):
    epoch: int
    loss: float
    val_accuracy: float | None
    val_loss: float | None
    seconds: float


class Card(BaseModel):
    format_version: int = FORMAT_VERSION
    config: Config
    extractors: dict[str, dict[str, Any]]
    """For each feature stage, the settings and the digests of the weights that it had."""
    sizes: Sizes
    answers: list[str]
    """What an open-ended model can say, from the training split alone, commonest first."""
    right_choices: dict[str, int]
    """How often each choice was the right one in training, for the baseline."""
    commonest_place: int
    """Where among its choices the right one most often stood."""
    trained_on: list[str]
    """The digests of the training videos."""
    parameters: int = 0
    history: list[Epoch] = []
    best_epoch: int = 0

    @classmethod
    def read(cls, folder: Path) -> "Card":
        path = folder / CARD
        if not path.is_file():
            raise LivlrError(
                f"{folder} holds no finished run: {CARD} is missing. Give the folder that `livlr run` had as --out."
            )
        try:
            content = read_json(path)
            if content["format_version"] > FORMAT_VERSION:
                raise LivlrError(
                    f"{path} has format version {content['format_version']}, which is newer than this livlr. "
                    "Upgrade livlr."
                )
            return cls.model_validate(content)
        except (ValidationError, ValueError, KeyError, TypeError) as error:
            raise LivlrError(
                f"{path} is damaged ({str(error).splitlines()[0]}). Repeat its `livlr run` to write it again."
            ) from error

    @cached_property
    def answer_index(self) -> dict[str, int]:
        return {answer_key(answer): index for index, answer in enumerate(self.answers)}

    def target(self, question: Question) -> int | None:
        """The index of the right answer among the question's choices or this model's list, if it is there."""
        if question.answer is None:
            return None
        return (
            question.choices.index(question.answer)
            if question.choices
            else self.answer_index.get(answer_key(question.answer))
        )

    def commonest_answer(self, question: Question) -> str | None:
        """What to say without looking at the video or reading the question."""
        if not question.choices:
            return self.answers[0] if self.answers else None
        counts = [
            (self.right_choices.get(answer_key(text), 0), place == self.commonest_place)
            for place, text in enumerate(question.choices)
        ]
        return question.choices[counts.index(max(counts))]


def answer_statistics(training: Sequence[Question], limit: int) -> dict[str, Any]:
    """The fields of a Card that come from the training answers."""
    free = Counter(q.answer for q in training if not q.choices and q.answer is not None)
    chosen = [(q.answer, q.choices) for q in training if q.choices and q.answer is not None]
    places = Counter(choices.index(answer) for answer, choices in chosen)
    return {
        "answers": sorted(free, key=lambda answer: (-free[answer], answer))[:limit],
        "right_choices": Counter(answer_key(answer) for answer, _ in chosen),
        "commonest_place": max(sorted(places), key=places.__getitem__, default=0),
    }
