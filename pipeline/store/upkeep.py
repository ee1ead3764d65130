"""Listing, verifying and pruning a store. Only names that the store itself makes are ever removed."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from livlr.extractors.errors import LivlrError
from livlr.pipeline.progress import Progress
from livlr.pipeline.store.files import TEMPORARY_SUFFIX, read_json, remove, size_of
from livlr.pipeline.store.keys import KEY_LENGTH
from livlr.pipeline.store.layout import FEATURE_STAGES, MANIFEST, RESULT_STAGES, Store, is_whole
from livlr.pipeline.store.shards import DamagedShard, Shard
from livlr.pipeline.store.shelves import DAMAGED_SUFFIX, set_aside

_KEY = f"[0-9a-f]{{{KEY_LENGTH}}}"


@dataclass(frozen=True)
class Entry:
    """A shelf of shards, a trained model or an evaluation."""

    stage: str
    folder: Path

    @property
    def size(self) -> int:
        return size_of(self.folder)

    @property
    def used(self) -> datetime:
        return datetime.fromtimestamp(self.folder.stat().st_mtime)

    @property
    def shards(self) -> list[Path]:
        return sorted(self.folder.glob("*.h5"))


def open_store(root: Path) -> Store:
    if not any((root / stage).is_dir() for stage in FEATURE_STAGES):
        raise LivlrError(f"There is no store at {root}. Name one with --store.")
    return Store(root)


def entries(store: Store) -> list[Entry]:
    folders = (
        (stage, folder) for stage in FEATURE_STAGES + RESULT_STAGES for folder in sorted(store.root.glob(f"{stage}/*/"))
    )
    return [Entry(stage, folder) for stage, folder in folders if re.fullmatch(_KEY, folder.name)]


def settings_of(entry: Entry) -> dict[str, Any]:
    for path in entry.shards:
        with suppress(DamagedShard):
            return Shard(path).provenance()["settings"]
    return {}


def describe(entry: Entry) -> tuple[int, str]:
    """How many items an entry holds, and what sets it apart."""
    if entry.stage in FEATURE_STAGES:
        shown = {
            name.rpartition(".")[2]: value
            for name, value in settings_of(entry).items()
            if name == "precision" or (name.endswith(("model", "engine", "side")))
        }
        counts = {name: value for name, value in settings_of(entry).items() if name.endswith("count")}
        return len(Store(entry.folder.parents[1]).shelf(entry.stage, entry.folder.name)), " ".join(
            f"{name}={value}" for name, value in (shown | counts).items()
        )
    if not is_whole(entry.folder):
        return 0, "unfinished or damaged"
    if entry.stage == "evaluate":
        return 1, ""
    config = read_json(entry.folder / "model.json")["config"]
    return (
        1,
        f"variant={config['model']['variant']} streams={','.join(config['model']['streams'])} "
        f"seed={config['train']['seed']}",
    )


def verify_store(store: Store, progress: Progress) -> tuple[int, list[str]]:
    """How many shards and results were checked, and what is wrong with them."""
    found = entries(store)
    shards = [path for entry in found for path in entry.shards]
    results = [entry.folder for entry in found if (entry.folder / MANIFEST).exists()]
    problems = [
        f"{folder} is damaged. The next run that needs it computes it again."
        for folder in results
        if not is_whole(folder)
    ]
    progress.start("verify", len(shards), "shards")
    for path in shards:
        try:
            Shard(path).verify()
        except DamagedShard as error:
            set_aside(path)
            problems.append(str(error))
        progress.advance("verify")
    return len(shards) + len(results), problems


def prunable(store: Store, days: float) -> list[tuple[Path, int, str]]:
    """What could go, with its size and the reason. Nothing that a running job needs, or may be writing, is among it."""
    needed, found = store.in_use(), []
    for entry in entries(store):
        if entry.folder in needed:
            continue
        if datetime.now() - entry.used > timedelta(days):
            found.append((entry.folder, f"last used {entry.used:%Y-%m-%d}"))
        else:
            found += [(path, "damaged") for path in entry.folder.glob(f"*{DAMAGED_SUFFIX}")]
            found += [(path, "left by a killed run") for path in entry.folder.glob(f".*{TEMPORARY_SUFFIX}")]
    for stage in RESULT_STAGES:
        for path in store.root.glob(f"{stage}/.*{TEMPORARY_SUFFIX}"):
            if store.folder(stage, path.name.split(".")[1]) not in needed:
                found.append((path, "left by a killed run"))
    return [(path, size_of(path), reason) for path, reason in found]


def remove_unused(store: Store, days: float, shown: list[Path]) -> int:
    """Remove what was shown, less whatever a job has come to need since. Returns the bytes freed."""
    with store.pruning():
        going = [(path, size) for path, size, _ in prunable(store, days) if path in shown]
        for path, _ in going:
            remove(path)
    return sum(size for _, size in going)
