"""A run's stages as Prefect tasks: one for each shard, one to train and one to evaluate.

The store decides what is cached, and Prefect only shows it. Prefect's own cache keys cannot see a file's content.
"""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import Any

from prefect import task
from prefect.cache_policies import NO_CACHE
from prefect.futures import PrefectFuture, as_completed
from prefect.states import Completed
from prefect.task_runners import ThreadPoolTaskRunner

from livlr.flows.artifacts import ArtifactProgress
from livlr.flows.workers import Workers, start_workers
from livlr.pipeline.finished import model_key
from livlr.pipeline.job import Job
from livlr.pipeline.progress import Progress
from livlr.pipeline.report.summary import Summary
from livlr.pipeline.stages.extraction import Outcome
from livlr.pipeline.stages.planning import VISUAL_STAGES, Plan, plan_clips, plan_texts, require_disk
from livlr.pipeline.store.layout import FEATURE_STAGES
from livlr.pipeline.store.shards import DamagedShard
from livlr.pipeline.store.shelves import set_aside

log = logging.getLogger(__name__)


@task(cache_policy=NO_CACHE, persist_result=False)
def step(work: Callable[[], Any] | None) -> Any:
    """Work is passed as a function, because Prefect would walk through every row of an argument that is data."""
    return Completed(name="Cached") if work is None else work()


def _step(stage: str, title: str) -> Any:
    return step.with_options(name=stage, task_run_name=title)


class Stages:
    """Runs a job's stages within a flow, and keeps their counts."""

    def __init__(self, job: Job, progress: Progress) -> None:
        self.job, self.store = job, job.features.store
        self.progress = ArtifactProgress(progress)
        self.summary = Summary(data=str(job.data), store=str(self.store.root))
        self._leases = ExitStack()
        self._workers: Workers | None = None

    def __enter__(self) -> "Stages":
        self._leases.enter_context(self.store.using(self.job.features.keys.items()))
        self.store.refresh()
        return self

    def __exit__(self, *error: object) -> None:
        self._leases.close()

    def extract(self) -> None:
        features, corpus = self.job.features, self.job.corpus
        try:
            clips = plan_clips(
                features, {clip: key for clip, key in corpus.keys.items() if clip not in corpus.failures}
            )
            if clips.work:
                require_disk(features, clips.bytes_needed + plan_texts(features, corpus.questions, []).bytes_needed)
            failed = self._carry_out(clips, "videos")
            corpus.failures |= {clip: failed[key] for clip, key in corpus.keys.items() if key in failed}
            self.summary.failures = corpus.failed_videos()
            for stage in features.keys.keys() & VISUAL_STAGES:
                self.summary.stage(stage).failed = len(corpus.failures)
            texts = plan_texts(features, corpus.questions, features.phrases(corpus.keys.values()))
            require_disk(features, texts.bytes_needed)
            self._carry_out(texts, "texts")
        finally:
            if self._workers is not None:
                self._workers.close()
                self._workers = None

    def mending[T](self, work: Callable[[], T]) -> T:
        """Extract, then do `work`. If either meets a damaged shard, compute that shard's items again and go on."""
        while True:
            try:
                self.extract()
                return work()
            except DamagedShard as error:
                log.warning("%s is damaged: %s. Its items are computed again.", error.path, error.reason)
                set_aside(error.path)
                self.store.refresh()

    def train(self, job: Job, title: str = "train", tensorboard: Path | None = None) -> Path:
        def work(key: str) -> None:
            from livlr.pipeline.training.stage import train

            train(job, key, self.progress, tensorboard)

        return self._result("train", title, job.train_key(), work)

    def evaluate(self, job: Job, model: Path, title: str = "evaluate") -> Path:
        def work(key: str) -> None:
            from livlr.pipeline.training.evaluation import evaluate

            evaluate(job, model, key, self.progress)

        return self._result("evaluate", title, job.evaluate_key(model_key(model)), work)

    def _result(self, stage: str, title: str, key: str, work: Callable[[str], None]) -> Path:
        self._leases.enter_context(self.store.using([(stage, key)]))
        counts, started = self.summary.stage(stage), time.monotonic()
        with self.store.exclusively(key):
            is_cached = self.store.has_result(stage, key)
            _step(stage, title)(None if is_cached else partial(work, key), return_state=True).result()
        counts.cached += is_cached
        counts.computed += not is_cached
        counts.seconds = round(counts.seconds + time.monotonic() - started, 2)
        return self.store.folder(stage, key)

    def _carry_out(self, plan: Plan[Any], unit: str) -> dict[str, str]:
        """Returns why each clip failed that did, by its key."""
        for stage in FEATURE_STAGES:
            if (stage in VISUAL_STAGES) == (unit == "videos"):
                # After a mend, what this run computed is on the shelf too.
                counts = self.summary.stage(stage)
                counts.cached = max(0, plan.held(stage) - counts.computed)
        for (stage, shard), count in plan.cached.items():
            _step(stage, f"{stage}: {count:,} {unit} in shard {shard[:8]}")(None, return_state=True)
        failures: dict[str, str] = {}
        if plan.work:
            self.progress.start(unit, sum(len(work.items) for work in plan.work), unit)
            for outcome in self._compute(plan, unit):
                self.summary.add(outcome)
                failures |= outcome.failures
            self.store.refresh()
        return failures

    def _compute(self, plan: Plan[Any], unit: str) -> Iterator[Outcome]:
        workers = self._workers = self._workers or start_workers(self.job.features)
        calls = []
        for number, work in enumerate(plan.work, 1):
            name = " + ".join(work.stages)
            title = f"{name}: {len(work.items):,} {unit}, shard {number} of {len(plan.work)}"
            calls.append((_step(name, title), partial(workers, work, self.progress)))
        if workers.count == 1:  # in the main thread, where a signal to stop is heard at once
            yield from (own(call, return_state=True).result() for own, call in calls)
            return
        runner: ThreadPoolTaskRunner[Any] = ThreadPoolTaskRunner(max_workers=workers.count)
        with runner, ExitStack() as if_stopped:
            if_stopped.enter_context(closing(workers))  # or leaving the block would wait for every shard
            futures: list[PrefectFuture[Any]] = [runner.submit(own, {"work": call}) for own, call in calls]
            yield from (future.result() for future in as_completed(futures))
            if_stopped.pop_all()
