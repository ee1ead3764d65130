"""The `train` stage: in this process, or in one helper process for each GPU."""

import os
import sys
import tempfile
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from functools import partial
from pathlib import Path

import torch

from livlr.extractors.child import Child, ChildDied, serve
from livlr.extractors.compute import Compute
from livlr.extractors.errors import LivlrError
from livlr.pipeline.job import Job
from livlr.pipeline.progress import FileProgress, Progress
from livlr.pipeline.report.curves import write_tensorboard
from livlr.pipeline.training.checkpoint import Checkpoint
from livlr.pipeline.training.team import DistributedTeam, Team
from livlr.pipeline.training.trainer import Trainer


def train(job: Job, key: str, progress: Progress, tensorboard: Path | None = None) -> None:
    """Leave the model in the store under `key`. The caller holds that key's lock."""
    compute = Compute.choose(job.config.device, job.config.precision)
    if job.config.train.processes == 1:
        _train(job, key, progress, tensorboard, Team(compute))
    else:
        _train_together(job, key, progress, tensorboard, compute)


def _train(job: Job, key: str, progress: Progress, tensorboard: Path | None, team: Team) -> None:
    store = job.features.store
    checkpoint = Checkpoint(store.folder("train", key) / "checkpoint")
    trainer = Trainer(job, team)
    weights = trainer.fit(
        checkpoint, progress, partial(write_tensorboard, tensorboard) if tensorboard else lambda _: None
    )
    if team.rank == 0:
        with store.publishing_result("train", key) as folder:  # which also clears the checkpoint away
            trainer.save(weights, folder)


def _train_together(job: Job, key: str, progress: Progress, tensorboard: Path | None, compute: Compute) -> None:
    count = job.config.train.processes
    if compute.on_gpu and count > torch.cuda.device_count():
        raise LivlrError(f"train.processes is {count}, but torch sees {torch.cuda.device_count()} GPUs.")
    threads = str(max(1, (os.cpu_count() or 1) // count))
    shared = {"WORLD_SIZE": str(count), "LOCAL_WORLD_SIZE": str(count), "OMP_NUM_THREADS": threads}
    shared |= dict.fromkeys(("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"), "lo" if sys.platform == "linux" else "lo0")
    ranks = [{"RANK": str(rank), "LOCAL_RANK": str(rank)} for rank in range(count)]
    members = [Child([sys.executable, "-P", "-m", __name__], shared | rank) for rank in ranks]
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(count) as callers:
        relay = FileProgress(Path(scratch) / "progress")
        try:
            calls = [
                callers.submit(member, job, key, relay, tensorboard, Path(scratch) / "meeting") for member in members
            ]
            while True:
                done, running = wait(calls, 0.5, FIRST_EXCEPTION)
                relay.replay(progress)
                errors = [error for call in done if (error := call.exception())]
                if errors:  # when one stops, the others fail to reach it: tell the cause, not the effect
                    error = min(errors, key=lambda error: isinstance(error, RuntimeError))
                    raise (
                        LivlrError(f"A training process {error}. Run again to go on from the last epoch.")
                        if isinstance(error, ChildDied)
                        else error
                    )
                if not running:
                    return
        finally:
            for member in members:
                member.close()


def _member(job: Job, key: str, relay: Progress, tensorboard: Path | None, meeting: Path) -> None:
    team = DistributedTeam(Compute.choose(job.config.device, job.config.precision), meeting)
    _train(job, key, relay if team.rank == 0 else Progress(), tensorboard, team)


if __name__ == "__main__":
    serve(_member)
