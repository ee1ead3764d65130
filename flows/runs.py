"""The flows: a whole run, extraction alone, and scoring a finished run."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from prefect import flow

from livlr.extractors.errors import LivlrError
from livlr.flows.artifacts import publish
from livlr.flows.server import prefect_api
from livlr.flows.tasks import Stages
from livlr.pipeline.config import DEFAULT_OUT, DEFAULT_STORE
from livlr.pipeline.config.loading import load_config
from livlr.pipeline.finished import FinishedRun
from livlr.pipeline.job import Job, require_videos
from livlr.pipeline.outputs import TENSORBOARD, Out, check_out, holding
from livlr.pipeline.progress import Progress
from livlr.pipeline.report.summary import Summary
from livlr.pipeline.store.files import read_json
from livlr.pipeline.training.card import Card

FLOW_NAME = "videoqa"


def as_flow[T](work: Callable[[], T], name: str = FLOW_NAME) -> T:
    """Run `work` as a flow, here and now.

    Its inputs have been checked already, so a mistake never waits for a server.
    """

    def body() -> None:
        results.append(work())

    results: list[T] = []
    with prefect_api():
        flow(name=name, persist_result=False)(body)()
    return results[0]


def train_and_evaluate(job: Job, out: Out, progress: Progress) -> Summary:
    with Stages(job, progress) as stages:

        def work() -> tuple[Card, Path]:
            try:
                require_videos(job.corpus, job.config)
            except LivlrError:
                _leave_summary(job, out, stages.summary)
                raise
            out.begin(job, job.evaluate_key(job.train_key()))
            trained = stages.train(job, tensorboard=out.folder / TENSORBOARD)
            return out.write_model(job, trained), stages.evaluate(job, trained)

        return _report(job, out, stages.summary, *stages.mending(work))


def extract_features(job: Job, out: Out | None, progress: Progress) -> Summary:
    with Stages(job, progress) as stages:
        stages.mending(lambda: _leave_summary(job, out, stages.summary))
        return stages.summary


def evaluate_run(run: FinishedRun, job: Job, out: Out, progress: Progress) -> Summary:
    with Stages(job, progress) as stages:
        evaluation = stages.mending(partial(stages.evaluate, job, run.folder))
        out.begin(job, evaluation.name)
        return _report(job, out, stages.summary, run.card, evaluation)


def _leave_summary(job: Job, out: Out | None, summary: Summary) -> None:
    if out is not None:
        out.begin(job, "features alone")
        out.write_summary(summary)
    publish(summary)


def _report(job: Job, out: Out, summary: Summary, card: Card, evaluation: Path) -> Summary:
    summary.parameters, summary.metrics = card.parameters, read_json(evaluation / "metrics.json")
    out.write_evaluation(job, summary, card, evaluation)
    publish(summary, card)
    return summary


def run(
    data: Path | str,
    *,
    preset: str = "default",
    config: Path | str | None = None,
    overrides: Sequence[str] = (),
    store: Path | str = DEFAULT_STORE,
    out: Path | str = DEFAULT_OUT,
    progress: Progress | None = None,
) -> Summary:
    """What `livlr run` does."""
    settings = load_config(preset, Path(config) if config else None, overrides)
    check_out(Path(out))
    job = Job.open(Path(data), settings, Path(store))
    with holding(Path(out).absolute()) as held:
        return as_flow(partial(train_and_evaluate, job, held, progress or Progress()))
