"""OUT, the folder that a run leaves.

An earlier run in it is moved aside, and a file that is not ours is never touched.
"""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

from filelock import FileLock, Timeout

from livlr.extractors.errors import LivlrError
from livlr.pipeline import ablation
from livlr.pipeline.config.loading import to_toml
from livlr.pipeline.job import Job
from livlr.pipeline.report.curves import write_tensorboard
from livlr.pipeline.report.page import render_report
from livlr.pipeline.report.summary import Summary
from livlr.pipeline.store.files import publishing, read_json, write_json, write_text
from livlr.pipeline.training.card import CARD, WEIGHTS, Card

CONFIG, SUMMARY, PREDICTIONS, REPORT, CAPTIONS = (
    "config.toml",
    "summary.json",
    "predictions.jsonl",
    "report.html",
    "video-text.json",
)
TENSORBOARD, EVALUATIONS = "tensorboard", "evaluations"
OURS = (CARD, WEIGHTS, CAPTIONS, CONFIG, SUMMARY, PREDICTIONS, REPORT, TENSORBOARD, EVALUATIONS, *ablation.FILES)
MARKER = ".livlr-run"
"""Says that those names are a run's, and which run's."""


def check_out(out: Path) -> None:
    if out.exists() and not out.is_dir():
        raise LivlrError(f"{out} is a file. Give --out a folder.")
    if not (out / MARKER).exists() and (taken := [name for name in OURS if (out / name).exists()]):
        raise LivlrError(
            f"{out} holds a {taken[0]} that no livlr run wrote, and a run would replace it. "
            "Move it, or use another --out."
        )


@contextmanager
def holding(out: Path) -> Iterator["Out"]:
    """Have OUT to oneself for the length of a run."""
    check_out(out)
    try:
        held = FileLock(out / f"{MARKER}.lock").acquire(blocking=False)
    except Timeout as error:
        raise LivlrError(f"Another run is writing to {out}. Wait for it, or use another --out.") from error
    with held:
        yield Out(out)


class Out:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def begin(self, job: Job, run: str) -> None:
        """Make the folder this run's. `run` is equal only for runs with equal results."""
        marker, settings, config = self.folder / MARKER, to_toml(job.config), self.folder / CONFIG
        if marker.exists():
            earlier = read_json(marker)
            if earlier["run"] == run and config.exists() and config.read_text(encoding="utf-8") == settings:
                return
            for path in [self.folder / name for name in OURS if (self.folder / name).exists()] + [marker]:
                target = self.folder / "previous" / earlier["started"] / path.name
                target.parent.mkdir(parents=True, exist_ok=True)
                path.rename(target)
        write_json(marker, {"run": run, "started": datetime.now().strftime("%Y-%m-%d_%H-%M-%S.%f")})
        write_text(config, settings)

    def write_model(self, job: Job, trained: Path) -> Card:
        """The store's copy has the paths of whichever run trained it; this one gets this run's."""
        card = Card.read(trained).model_copy(update={"config": job.config})
        self._copy(trained / WEIGHTS)
        write_text(self.folder / CAPTIONS, json.dumps(job.corpus.video_text, ensure_ascii=False))
        write_tensorboard(self.folder / TENSORBOARD, card.history)
        write_text(self.folder / CARD, card.model_dump_json(indent=1))
        return card

    def write_evaluation(self, job: Job, summary: Summary, card: Card, evaluation: Path) -> None:
        self._copy(evaluation / PREDICTIONS)
        write_text(self.folder / REPORT, render_report(job, summary, card, evaluation))
        self.write_summary(summary)

    def write_summary(self, summary: Summary) -> None:
        write_json(self.folder / SUMMARY, summary.model_dump())

    def _copy(self, file: Path) -> None:
        with publishing(self.folder / file.name) as temporary:
            shutil.copyfile(file, temporary)
