"""A finished run, opened from its OUT, on this machine or another."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from livlr.extractors.checkpoints import cache_folder, sha256
from livlr.extractors.errors import LivlrError
from livlr.pipeline.config.loading import PATH_SETTINGS, with_overrides
from livlr.pipeline.config.schema import Config
from livlr.pipeline.job import Job
from livlr.pipeline.outputs import SUMMARY
from livlr.pipeline.stages.features import Features
from livlr.pipeline.store.files import read_json
from livlr.pipeline.store.keys import key_of
from livlr.pipeline.training.card import CARD, WEIGHTS, Card

_MAY_CHANGE = ("device", "frames.timeout", "frames.folder_fps", "extract.")


@dataclass(frozen=True)
class FinishedRun:
    folder: Path
    card: Card
    config: Config
    data: Path | None
    store: Path

    @classmethod
    def open(cls, out: Path, overrides: Sequence[str] = (), store: Path | None = None) -> "FinishedRun":
        """By default with the store that the run had or, if that is not here, one in the user's cache."""
        card = Card.read(out)
        for key in (override.partition("=")[0].strip() for override in overrides):
            if not key.startswith(_MAY_CHANGE) and key.rpartition(".")[2] not in PATH_SETTINGS:
                raise LivlrError(
                    f"{key} cannot change once a model is trained. These can: "
                    "device, the paths of weights, frames.timeout, frames.folder_fps and extract.*."
                )
        # Where it ran is not part of the model.
        config = with_overrides(
            card.config.model_copy(update={"device": "auto", "extract": Config().extract}), overrides
        )
        summary = read_json(out / SUMMARY) if (out / SUMMARY).exists() else {}
        if store is None:
            own = summary.get("store", "")
            store = Path(own) if os.access(own, os.W_OK) else cache_folder() / "store"
        return cls(out.absolute(), card, config, Path(summary["data"]) if summary else None, store.absolute())

    def check(self, features: Features) -> None:
        """Refuse any extractor but the one that the model was trained on."""
        for stage, trained in self.card.extractors.items():
            if changed := [name for name, value in trained.items() if features.settings[stage].get(name) != value]:
                raise LivlrError(
                    f"The {stage} extractor is not the one that {self.folder} was trained with: {changed[0]} differs. "
                    f"{CARD} has the digests of the files that it needs, and --set takes their paths."
                )

    def job(self, data: Path | None) -> Job:
        """To score its own data as it was split, or other data by that data's own splits; without any, all as test."""
        if data is None and self.data is None:
            raise LivlrError(f"{self.folder} has no {SUMMARY} to say what its data was. Name the data after it.")
        is_own = data is None or (self.data is not None and data.resolve() == self.data.resolve())
        job = Job.open(data or self.data or Path(), self.config, self.store, trains=False, splits=is_own)
        if not is_own:
            job.corpus.questions = [
                question._replace(split=question.split or "test") for question in job.corpus.questions
            ]
        if not job.evaluated:
            raise LivlrError(f"Every row of {job.data} is in the train split, so there is nothing to evaluate.")
        self.check(job.features)
        return job


def model_key(folder: Path) -> str:
    """Identifies a trained model by its content, wherever it lies."""
    card = Card.read(folder)
    if not (folder / WEIGHTS).is_file():
        raise LivlrError(f"{folder} holds no finished run: {WEIGHTS} is missing.")
    return key_of(
        sha256(folder / WEIGHTS),
        card.model_dump(mode="json", exclude={"config"}),
        card.config.model_dump(include={"model"}),
    )
