"""Keys: what identifies an item or a stage is its content, never its path."""

import hashlib
import json
import os
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from livlr.extractors.checkpoints import cache_folder, sha256
from livlr.pipeline.video.clips import Clip, UnreadableVideo
from livlr.pipeline.video.folders import frame_files

KEY_LENGTH = 32


def text_key(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:KEY_LENGTH]


def key_of(*parts: Any) -> str:
    """The key of anything that JSON can hold."""
    return text_key(json.dumps(parts, sort_keys=True))


def key_of_rows(rows: Iterable[Iterable[str]]) -> str:
    """The key of a long table of strings, which is never held as one."""
    digest = hashlib.sha256()
    for row in rows:
        digest.update("\x1f".join(row).encode() + b"\x1e")  # both are white space, which readers have made plain
    return digest.hexdigest()[:KEY_LENGTH]


def remembered(fact: str, paths: Sequence[Path], find: Callable[[list[Path]], Iterable[Any]]) -> list[Any]:
    """A fact about each file, which `find` is asked for only if the file's size, mtime or ctime has changed.

    A fact that is an exception is passed on and not remembered. The memory is this machine's, not a store's.
    """
    cache_folder().mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(cache_folder() / "files.sqlite", timeout=60, isolation_level=None)) as database:
        database.execute("PRAGMA synchronous = OFF")
        database.execute("CREATE TABLE IF NOT EXISTS facts (fact, path, state, value, PRIMARY KEY (fact, path))")
        facts: dict[Path, Any] = {}
        unknown: dict[Path, str | None] = {}
        for path in paths:
            try:
                status = path.stat()
            except OSError as error:
                facts[path] = error
                continue
            state = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
            query = "SELECT value FROM facts WHERE fact = ? AND path = ? AND state = ?"
            if row := database.execute(query, (fact, os.fsencode(path), state)).fetchone():
                facts[path] = json.loads(row[0])
            else:  # a file written just now could change again within one tick of a coarse clock
                unknown[path] = state if time.time() - status.st_ctime > 2 else None
        for (path, settled), value in zip(unknown.items(), find(list(unknown)), strict=True):
            facts[path] = value
            if settled and not isinstance(value, Exception):
                database.execute(
                    "REPLACE INTO facts VALUES (?, ?, ?, ?)", (fact, os.fsencode(path), settled, json.dumps(value))
                )
    return [facts[path] for path in paths]


def file_digests(paths: Sequence[Path]) -> list[str | OSError]:
    def digests(unknown: list[Path]) -> Iterator[str | OSError]:
        for path in unknown:
            try:
                yield sha256(path) if path.is_file() else OSError(None, "it is not a regular file")
            except OSError as error:
                yield error

    return remembered("sha256", paths, digests)


def video_digests(clips: Iterable[Clip]) -> dict[Clip, str | UnreadableVideo]:
    """The digest of the file, or of the images, that each clip is cut from."""
    files: dict[Clip, list[Path]] = {}
    digests: dict[Clip, str | UnreadableVideo] = {}
    for clip in clips:
        try:
            files[clip] = frame_files(clip) if clip.path.is_dir() else [clip.path]
        except (UnreadableVideo, OSError) as error:
            digests[clip] = UnreadableVideo(str(error))
    paths = list({path: None for own in files.values() for path in own})
    known = dict(zip(paths, file_digests(paths), strict=True))
    for clip, own in files.items():
        parts = [known[path] for path in own]
        error_ = next((part for part in parts if isinstance(part, OSError)), None)
        digests[clip] = UnreadableVideo(error_.strerror) if error_ else key_of(*parts)
    return digests


def clip_key(clip: Clip, digest: str, folder_fps: float | None) -> str:
    if not clip.start and clip.end is None:
        return digest
    return key_of(
        digest, float(clip.start or 0), clip.end and float(clip.end), folder_fps if clip.path.is_dir() else None
    )
