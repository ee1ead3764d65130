"""Who computes the shards: this process, or one Ray actor for each GPU."""

import logging
import os
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from livlr.extractors.errors import LivlrError
from livlr.pipeline.progress import Progress
from livlr.pipeline.stages.extraction import Extractor, Outcome
from livlr.pipeline.stages.features import Features
from livlr.pipeline.stages.planning import VISUAL_STAGES, Work
from livlr.pipeline.stages.weights import find_weights
from livlr.pipeline.store.layout import Store

RESTARTS = 3


class Workers:
    """One worker: this process."""

    count = 1

    def __init__(self, features: Features) -> None:
        self._extract = Extractor(features)

    def __call__(self, work: Work[Any], progress: Progress) -> Outcome:
        return self._extract(work, progress)

    def close(self) -> None:
        self._extract.release()


def start_workers(features: Features) -> Workers:
    import torch

    settings = features.config.extract
    wanted = settings.workers
    if wanted == "auto" and not settings.ray_address:
        wanted = (
            max(1, torch.cuda.device_count()) if features.config.device in ("auto", "cuda") and find_spec("ray") else 1
        )
    if wanted == 1 and not settings.ray_address:
        return Workers(features)
    if not find_spec("ray"):
        raise LivlrError(
            "Several extraction workers need Ray: install livlr with its `ray` extra, or set extract.workers=1."
        )
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    if not settings.ray_address:  # Ray reads these as it is imported: it keeps to the loopback, and asks for a token
        os.environ.update(RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", RAY_AUTH_MODE="token")
        os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex())
    return RayWorkers(features)


class _Actor:
    """An actor keeps its GPU and its networks. Plain Ray tasks may be handed another GPU from one to the next."""

    def __init__(self, features: Features) -> None:
        self.features = features
        self.extract: Extractor | None = None

    def run(self, work: Work[Any]) -> Outcome:
        if self.extract is None:  # its node may keep the weights in another place
            weights = find_weights(self.features.config)
            if weights.digests != self.features.weights.digests:
                raise LivlrError(
                    "A Ray node has other weights than the machine that started the run. Give both the same files."
                )
            self.extract = Extractor(replace(self.features, weights=weights))
        return self.extract(work)


class RayWorkers(Workers):
    """Calls may come from several threads: each borrows an actor.

    An actor that dies is restarted and does its shard again.
    """

    def __init__(self, features: Features) -> None:
        import ray

        settings = features.config.extract
        with ExitStack() as stack:
            stack.enter_context(_connected(settings.ray_address))
            resources = ray.cluster_resources()
            gpus = int(resources.get("GPU", 0)) if features.config.device != "cpu" else 0
            self.count = max(1, gpus) if settings.workers == "auto" else settings.workers
            # Ray would leave a request that it cannot meet pending for ever.
            if self.count > (available := gpus or int(resources.get("CPU", 0))):
                raise LivlrError(
                    f"extract.workers is {self.count}, but Ray has {available} {'GPUs' if gpus else 'CPUs'}."
                )
            cores = (
                1
                if gpus
                else min(int(max(node["Resources"].get("CPU", 0) for node in ray.nodes())), available // self.count)
            )
            actor = ray.remote(num_gpus=min(1, gpus), num_cpus=cores, max_restarts=RESTARTS, max_task_retries=RESTARTS)(
                _Actor
            )
            environment = {"env_vars": {} if settings.ray_address else {"HOME": str(Path.home())}}
            light = replace(features, store=Store(features.store.root))  # without the indexes of its shelves
            self._idle: SimpleQueue[Any] = SimpleQueue()
            for _ in range(self.count):
                self._idle.put(actor.options(runtime_env=environment).remote(light))
            self._stack = stack.pop_all()

    def __call__(self, work: Work[Any], progress: Progress) -> Outcome:
        import ray

        actor = self._idle.get()
        try:
            outcome = ray.get(actor.run.remote(work))
        except ray.exceptions.RayTaskError as error:
            raise error.cause from error
        except ray.exceptions.RayActorError as error:
            raise LivlrError(
                f"An extraction worker died {RESTARTS + 1} times, perhaps for lack of memory. Finished shards are kept."
            ) from error
        finally:
            self._idle.put(actor)
        progress.advance("videos" if work.stages[0] in VISUAL_STAGES else "texts", len(work.items))
        return outcome

    def close(self) -> None:
        self._stack.close()


@contextmanager
def _connected(address: str | None) -> Iterator[None]:
    """Join a cluster, or start Ray here with every listener on the loopback address."""
    import ray

    own_home = str(Path.home())
    with tempfile.TemporaryDirectory() as home:
        try:
            if address:
                ray.init(address, logging_level=logging.ERROR)
            else:
                # Even with usage statistics off, a head node asks cloud metadata services which cloud it is in,
                # unless its home folder holds this file. It gets a home of its own, and the actors get the user's back.
                (Path(home) / "ray_bootstrap_config.yaml").write_text("{}")
                os.environ["HOME"] = home
                ray.init(
                    "local",
                    include_dashboard=False,
                    logging_level=logging.ERROR,
                    _node_ip_address="127.0.0.1",
                    object_store_memory=1 << 28,
                )
        except ConnectionError as error:
            raise LivlrError(f"extract.ray_address: no Ray cluster answers at {address}.") from error
        finally:
            os.environ["HOME"] = own_home
        try:
            yield
        finally:
            ray.shutdown()
