"""The store's folders: STORE/<stage>/<key>/ holds a feature stage's shards, or a training's or evaluation's result."""

import logging
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from filelock import FileLock, Timeout

from livlr.extractors.checkpoints import sha256
from livlr.pipeline.store.files import publishing, read_json, remove, write_json
from livlr.pipeline.store.shelves import Shelf

log = logging.getLogger(__name__)
FEATURE_STAGES = ("appearance", "objects", "tokens", "roles")
RESULT_STAGES = ("train", "evaluate")
MANIFEST = "manifest.json"
LOCKS = ".locks"


class Store:
    def __init__(self, root: Path) -> None:
        self.root = root
        self._shelves: dict[Path, Shelf] = {}

    def folder(self, stage: str, key: str) -> Path:
        return self.root / stage / key

    def shelf(self, stage: str, key: str) -> Shelf:
        folder = self.folder(stage, key)
        if folder not in self._shelves:
            self._shelves[folder] = Shelf(folder)
        return self._shelves[folder]

    def refresh(self) -> None:
        for shelf in self._shelves.values():
            shelf.refresh()

    def has_result(self, stage: str, key: str) -> bool:
        return is_whole(self.folder(stage, key))

    @contextmanager
    def publishing_result(self, stage: str, key: str) -> Iterator[Path]:
        """An empty folder to fill. It takes the place of a damaged result, so hold `exclusively` around this."""
        folder = self.folder(stage, key)
        with publishing(folder) as temporary:
            temporary.mkdir()
            yield temporary
            write_json(temporary / MANIFEST, {file.name: sha256(file) for file in sorted(temporary.iterdir())})
            remove(folder)

    @contextmanager
    def exclusively(self, name: str) -> Iterator[None]:
        """Keep two runs from doing the same work. The lock dies with its process."""
        lock = FileLock(self.root / LOCKS / f"{name}.lock")
        try:
            lock.acquire(blocking=False)
        except Timeout:
            log.info("Waiting for another run that is doing the same work.")
            lock.acquire()
        try:
            yield
        finally:
            lock.release()

    @contextmanager
    def using(self, entries: Iterable[tuple[str, str]]) -> Iterator[None]:
        """Tell `store prune` that these (stage, key) are needed for as long as the block runs, and were used now."""
        lease = self.root / LOCKS / f"{uuid4().hex}.lease"
        names = [f"{stage}/{key}" for stage, key in entries]
        with FileLock(lease.with_suffix(".held")):
            with self.pruning():  # so a prune has either finished, or will see this lease
                write_json(lease, names)
            try:
                for name in names:
                    with suppress(FileNotFoundError, PermissionError):
                        os.utime(self.root / name)
                yield
            finally:
                remove(lease)
                remove(lease.with_suffix(".held"))

    def pruning(self) -> FileLock:
        return FileLock(self.root / LOCKS / "prune.lock")

    def in_use(self) -> set[Path]:
        """The folders that running jobs need. The lease of a job that was killed is no longer locked."""
        needed: set[Path] = set()
        for lease in (self.root / LOCKS).glob("*.lease"):
            try:
                FileLock(lease.with_suffix(".held")).acquire(blocking=False).lock.release()
            except Timeout:
                with suppress(FileNotFoundError):
                    needed.update(self.root / name for name in read_json(lease))
        return needed


def is_whole(result: Path) -> bool:
    """Whether a result's folder holds every file that it was published with, unchanged."""
    try:
        return all(sha256(result / name) == digest for name, digest in read_json(result / MANIFEST).items())
    except (FileNotFoundError, ValueError):
        return False
