"""The ablation flow. Every training and evaluation is a cached task, so rows that two tables share are trained once."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from livlr.extractors.errors import LivlrError
from livlr.flows.artifacts import publish_markdown
from livlr.flows.runs import as_flow
from livlr.flows.tasks import Stages
from livlr.pipeline.ablation import Row, ablation_rows, write_ablation
from livlr.pipeline.config.loading import with_overrides
from livlr.pipeline.config.schema import Config
from livlr.pipeline.job import Job, require_videos
from livlr.pipeline.outputs import holding
from livlr.pipeline.progress import Progress
from livlr.pipeline.store.files import read_json
from livlr.pipeline.store.keys import key_of
from livlr.pipeline.training.card import Card


def run_ablations(
    data: Path, config: Config, store: Path, out: Path, tables: Sequence[str], seeds: int, progress: Progress
) -> str:
    """What `livlr ablate` does. Returns the tables, as Markdown."""
    base = Job.open(data, config, store)
    if not base.corpus.usable("test"):
        raise LivlrError(f"{data} has no test questions with answers to compare the models on.")
    rows = ablation_rows(config, tables, has_context=any(question.context for question in base.corpus.questions))

    def work() -> str:
        for row in rows:
            if not row.skipped:
                changed = with_overrides(config, row.overrides)
                job = base if changed.text == config.text else Job.open(data, changed, store)
                with Stages(job, progress) as stages:
                    stages.mending(partial(_train_row, stages, row, changed, seeds))
        held.begin(base, key_of([vars(row) for row in rows]))
        publish_markdown("ablation", markdown := write_ablation(rows, config, out))
        return markdown

    with holding(out.absolute()) as held:
        return as_flow(work, "ablate")


def _train_row(stages: Stages, row: Row, config: Config, seeds: int) -> None:
    require_videos(stages.job.corpus, config)
    row.accuracies = []
    for seed in range(config.train.seed, config.train.seed + seeds):
        job, title = (
            replace(stages.job, config=with_overrides(config, [f"train.seed={seed}"])),
            f"{row.table}, {row.name}, seed {seed}",
        )
        model = stages.train(job, f"train: {title}")
        metrics = read_json(stages.evaluate(job, model, f"evaluate: {title}") / "metrics.json")["test"]
        row.accuracies.append(metrics["accuracy"])
        row.parameters, row.caveat = Card.read(model).parameters, metrics["caveat"]
