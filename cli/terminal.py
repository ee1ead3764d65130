"""Results to standard output, and progress and messages to standard error. Users' text is never taken for markup."""

import json
import logging
import re
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from rich import progress as bars
from rich.console import Console
from rich.table import Table
from rich.text import Text

from livlr.pipeline.progress import Progress

if TYPE_CHECKING:
    from livlr.pipeline.report.summary import Summary

LOG_SECONDS = 15
results = Console(soft_wrap=True)
messages = Console(stderr=True, soft_wrap=True)


def plain(value: object, style: str = "") -> Text:
    """Control characters, which a terminal would obey, are shown as escapes."""
    return Text(
        re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]", lambda match: ascii(match[0])[1:-1], str(value)), style
    )


def say(value: object = "", style: str = "") -> None:
    results.print(plain(value, style))


def tell(value: object, style: str = "") -> None:
    messages.print(plain(value, style))


def print_json(value: Any) -> None:
    print(json.dumps(value))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(box=None, pad_edge=False)
    for name in header:
        table.add_column(name, overflow="fold")
    for row in rows:
        table.add_row(*(plain(f"{cell:,}" if isinstance(cell, int) else cell) for cell in row))
    Console(width=None if results.is_terminal else 1000).print(table)


def size(count: float) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:,.1f} MB"


class MessageHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        tell(record.getMessage(), "yellow" if record.levelno >= logging.WARNING else "")


class _Rate(bars.ProgressColumn):
    def render(self, task: bars.Task) -> Text:
        return Text(f"{task.finished_speed or task.speed or 0:,.1f} {task.fields['unit']}/s")


class Bars(Progress):
    """In a terminal, bars with a rate and the time left. In a log, the same as a line every few seconds."""

    def __init__(self, display: bars.Progress) -> None:
        self.display, self._logged = display, time.monotonic()
        self._tasks: dict[str, bars.TaskID] = {}

    def start(self, name: str, total: int, unit: str) -> None:
        if name in self._tasks:
            self.display.remove_task(self._tasks[name])
        self._tasks[name] = self.display.add_task(name, total=total, unit=unit, note="")

    def advance(self, name: str, amount: int = 1, note: str = "") -> None:
        self.display.update(self._tasks[name], advance=amount, **{"note": note} if note else {})  # type: ignore[arg-type]
        if not messages.is_terminal and time.monotonic() - self._logged > LOG_SECONDS:
            self._logged = time.monotonic()
            task = next(task for task in self.display.tasks if task.id == self._tasks[name])
            left = "" if task.time_remaining is None else f", {task.time_remaining:,.0f} s left"
            done = f"{task.completed:,.0f} of {task.total:,.0f}"
            tell(f"{name}: {done}, {_Rate().render(task)}{left}  {task.fields['note']}".strip())


@contextmanager
def showing_progress() -> Iterator[Progress]:
    name, note = bars.TextColumn("{task.description:<8}"), bars.TextColumn("{task.fields[note]}")
    columns = (
        name,
        bars.BarColumn(20),
        bars.TaskProgressColumn(),
        _Rate(),
        bars.TimeRemainingColumn(elapsed_when_finished=True),
        note,
    )
    with bars.Progress(
        *columns,
        console=messages,
        disable=not messages.is_terminal,
        redirect_stdout=False,
        refresh_per_second=4,
        speed_estimate_period=600,
    ) as display:
        yield Bars(display)


def print_summary(summary: "Summary") -> None:
    from livlr.pipeline.report.summary import accuracy_in_words, comparisons, notes

    rows = ([name, own.computed, own.cached, own.failed, f"{own.seconds:.1f}"] for name, own in summary.stages.items())
    print_table(["stage", "computed", "cached", "failed", "seconds"], rows)
    for failure in summary.failures[:10]:
        say(f"Failed: {failure['video']}: {failure['reason']}", "yellow")
    if len(summary.failures) > 10:
        say(f"... and {len(summary.failures) - 10:,} more, which summary.json lists.", "yellow")
    split = next((split for split in ("test", "val") if split in summary.metrics), None)
    if split is None:
        return
    metrics = summary.metrics[split]
    name = "Test" if split == "test" else "No test questions. Validation"
    say(f"\n{name} accuracy: {accuracy_in_words(metrics)}", "bold")
    for label, value in list(comparisons(metrics).items())[1:]:
        say(f"  {label}: {value:.1%}")
    if metrics["by_type"]:
        say("  By type: " + ", ".join(f"{kind} {value:.1%}" for kind, value in list(metrics["by_type"].items())[:12]))
    for note in notes(metrics):
        say(f"  {note}")
