"""What a run shows in Prefect's UI. None of it may fail a run: all of it is in OUT as well."""

import base64
import logging
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from uuid import UUID

from prefect.artifacts import (
    create_image_artifact,
    create_markdown_artifact,
    create_progress_artifact,
    update_progress_artifact,
)

from livlr.pipeline.progress import Progress
from livlr.pipeline.report.curves import draw_curves
from livlr.pipeline.report.summary import Summary, accuracy_in_words, comparisons, notes
from livlr.pipeline.training.card import Card

log = logging.getLogger(__name__)
UPDATE_SECONDS, ROWS_SHOWN = 5, 200


@contextmanager
def _optional() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        log.debug("An artifact was not stored: %s", error)


@dataclass
class _Bar:
    artifact: UUID
    total: int
    done: int = 0
    shown_at: float = 0.0


class ArtifactProgress(Progress):
    """Passes progress on, and shows it in the UI every few seconds."""

    def __init__(self, also: Progress) -> None:
        self.also = also
        self._bars: dict[str, _Bar] = {}

    def start(self, name: str, total: int, unit: str) -> None:
        self.also.start(name, total, unit)
        with _optional():
            self._bars[name] = _Bar(create_progress_artifact(0, f"progress-{name}", f"{name}: {total:,} {unit}"), total)  # type: ignore[arg-type]

    def advance(self, name: str, amount: int = 1, note: str = "") -> None:
        self.also.advance(name, amount, note)
        if note:
            log.debug("%s: %s", name, note)
        if (bar := self._bars.get(name)) and amount:
            bar.done += amount
            if bar.done >= bar.total or time.monotonic() - bar.shown_at > UPDATE_SECONDS:
                bar.shown_at = time.monotonic()
                with _optional():
                    update_progress_artifact(bar.artifact, min(100, 100 * bar.done / bar.total))


def publish(summary: Summary, card: Card | None = None) -> None:
    stages = [[name, own.computed, own.cached, own.failed, own.seconds] for name, own in summary.stages.items()]
    pages = {"stages": _table(["Stage", "Computed", "Cached", "Failed", "Seconds"], stages)}
    if summary.failures:
        pages["failures"] = _table(["Video", "Reason"], [[own["video"], own["reason"]] for own in summary.failures])
    for split, metrics in summary.metrics.items():
        rows: list[list[object]] = [[label, f"{value:.1%}"] for label, value in comparisons(metrics).items()]
        rows += [[f"Type: {name}", f"{value:.1%}"] for name, value in metrics["by_type"].items()]
        headline = f"**{accuracy_in_words(metrics)}**"
        pages[f"metrics-{split}"] = "\n\n".join([headline, *notes(metrics), _table(["", "Accuracy"], rows)])
    for key, markdown in pages.items():
        publish_markdown(key, markdown)
    if card is not None:
        with _optional():
            create_image_artifact(
                f"data:image/png;base64,{base64.b64encode(draw_curves(card, 'png')).decode()}", "curves"
            )


def publish_markdown(key: str, markdown: str) -> None:
    with _optional():
        create_markdown_artifact(markdown, key)


def _table(header: list[str], rows: list[list[object]]) -> str:
    lines = [header, ["---"] * len(header), *([as_text(cell) for cell in row] for row in rows[:ROWS_SHOWN])]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def as_text(value: object) -> str:
    """Markdown that shows a value as it is: every character that could start markup, a tag or a link is an entity."""
    return (
        re.sub(r"[^\w ,%]|_", lambda match: f"&#{ord(match[0])};", str(value)) if isinstance(value, str) else str(value)
    )
