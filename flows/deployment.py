"""The flow that deployments run. Its parameters are flat, so that `-p name=value` changes one and leaves the rest."""

import logging
import os
from pathlib import Path
from typing import Any

from prefect import flow
from prefect.logging.handlers import APILogHandler
from prefect.types.entrypoint import EntrypointType

from livlr.extractors.errors import LivlrError
from livlr.flows.runs import FLOW_NAME, extract_features, train_and_evaluate
from livlr.flows.watch import watch_for_silence
from livlr.pipeline.config import DEFAULT_OUT, DEFAULT_STORE
from livlr.pipeline.config.loading import load_config
from livlr.pipeline.job import Job
from livlr.pipeline.outputs import check_out, holding
from livlr.pipeline.progress import Progress

DEPLOYMENT_NAME = "livlr"


@flow(name=FLOW_NAME, persist_result=False)
def videoqa(
    data: str,
    preset: str = "default",
    store: str | None = None,
    out: str = str(DEFAULT_OUT),
    config: str | None = None,
    overrides: list[str] | None = None,
    train: bool = True,
) -> dict[str, Any]:
    """From raw videos and questions to a trained and evaluated LiVLR.

    Args:
        data: A table of questions, a folder that holds one, or a benchmark's folder.
        preset: default, lite, paper-msrvtt or paper-knowit.
        store: Where features and models are cached. By default, the worker's LIVLR_STORE or livlr-store.
        out: Where the model, its predictions and its report go.
        config: A TOML file of settings.
        overrides: Settings as key=value, such as train.epochs=10.
        train: If false, features are extracted and nothing more.
    """
    logger = logging.getLogger("livlr")
    if not logger.handlers:
        logger.addHandler(APILogHandler())
        logger.setLevel(logging.DEBUG)
    watch_for_silence()
    device = [f"device={name}"] if (name := os.environ.get("LIVLR_DEVICE", "auto")) != "auto" else []
    settings = load_config(preset, _resolve("config", config) if config else None, device + (overrides or []), _resolve)
    check_out(folder := _resolve("out", out))
    cache = _resolve("store", store or os.environ.get("LIVLR_STORE") or DEFAULT_STORE)
    job = Job.open(_resolve("data", data), settings, cache, trains=train, splits=train)
    with holding(folder) as held:
        return (train_and_evaluate if train else extract_features)(job, held, Progress()).model_dump()


def _resolve(name: str, path: str | Path) -> Path:
    """A worker runs each flow in a temporary folder, where a relative input is not found and a relative output is
    lost.
    """
    resolved = Path(os.environ.get("LIVLR_ROOT", "")) / Path(path).expanduser()
    if not resolved.is_absolute():
        raise LivlrError(f'{name} is "{path}", a relative path. Give an absolute one, or set LIVLR_ROOT on the worker.')
    return resolved


def serve_deployment(root: Path, device: str) -> None:
    """Register the deployment, and run what is asked of it, one run at a time, until stopped."""
    os.environ.update(LIVLR_ROOT=str(root.absolute()), LIVLR_DEVICE=device)
    os.environ.setdefault("PREFECT_RUNNER_POLL_FREQUENCY", "2")
    videoqa.serve(DEPLOYMENT_NAME, limit=1, entrypoint_type=EntrypointType.MODULE_PATH)
