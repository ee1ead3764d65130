"""report.html: one file that needs nothing else."""

import base64
from pathlib import Path

from livlr.pipeline.job import Job
from livlr.pipeline.report.curves import draw_curves
from livlr.pipeline.report.summary import Summary, comparisons, notes
from livlr.pipeline.store.files import read_json
from livlr.pipeline.training.card import Card

ROWS_SHOWN = 100


def render_report(job: Job, summary: Summary, card: Card, evaluation: Path) -> str:
    import jinja2

    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"percent": "{:.1%}".format, "number": "{:,}".format, "share": _share}
    examples = read_json(evaluation / "examples.json")
    shown = {example["id"] for example in examples}
    return environment.from_string(Path(__file__).with_name("report.html").read_text(encoding="utf-8")).render(
        name=job.data.name,
        config=job.config,
        summary=summary,
        card=card,
        splits=[split for split in ("test", "val") if split in summary.metrics],
        curves=base64.b64encode(draw_curves(card, "svg")).decode(),
        examples=examples,
        videos={question.id: question.video for question in job.corpus.questions if question.id in shown},
        comparisons=comparisons,
        notes=notes,
        rows_shown=ROWS_SHOWN,
    )


def _share(weight: float, among: list[float]) -> float:
    """A weight's bar, in percent of the largest beside it. Weights that are all next to nothing stay small."""
    return round(100 * max(0.0, weight) / max(0.5, *among), 1)
