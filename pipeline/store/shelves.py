"""A shelf: all the shards of one stage under one key. The shards are the truth, and the index is read from them."""

import glob
import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from livlr.pipeline.store.keys import key_of
from livlr.pipeline.store.shards import DamagedShard, Item, Shard, write_shard

log = logging.getLogger(__name__)
DAMAGED_SUFFIX = ".damaged"


class Shelf:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._seen: set[str] = set()
        self._index: dict[str, tuple[Shard, int]] = {}
        self.refresh()

    def refresh(self) -> None:
        """Take in what has been written, removed or set aside since the last look."""
        names = set(glob.glob("*.h5", root_dir=self.folder))  # noqa: PTH207 (it runs for each shard, and paths are slow)
        if not self._seen <= names:
            self._seen, self._index = set(), {}
        for name in sorted(names - self._seen):
            try:
                self._add(self.folder / name)
            except DamagedShard as error:
                log.warning("%s is damaged (%s), so it is not used.", error.path, error.reason)

    def _add(self, path: Path) -> None:
        self._seen.add(path.name)
        shard = Shard(path)
        self._index.update((key, (shard, row)) for row, key in enumerate(shard.keys))

    def __contains__(self, key: str) -> bool:
        return key in self._index

    def __len__(self) -> int:
        return len(self._index)

    def shard_of(self, key: str) -> Shard:
        return self._index[key][0]

    def write(self, items: Mapping[str, Item], provenance: Mapping[str, Any]) -> None:
        if items:
            # The name tells apart two writers of the same items, whose bytes may differ: neither replaces the other's.
            path = self.folder / f"{key_of(list(items), provenance)}.h5"
            write_shard(path, items, provenance)
            self._add(path)

    def read(self, key: str, name: str) -> NDArray[Any]:
        shard, row = self._index[key]
        return shard.read(row, name)

    def item(self, key: str) -> dict[str, NDArray[Any]]:
        return {name: self.read(key, name) for name in self.shard_of(key).fields}

    def length(self, key: str, name: str) -> int:
        shard, row = self._index[key]
        return shard.fields[name].length(row)

    def width(self, name: str) -> int:
        """The last axis of an array, which all items share. The shelf may not be empty."""
        return next(iter(self._index.values()))[0].fields[name].row_shape[-1]

    def gather(self, keys: Sequence[str], name: str) -> tuple[NDArray[Any], list[int]]:
        """One numeric array of the items' rows, end to end, and how many rows each has. `keys` may not be empty."""
        places: dict[Shard, list[tuple[int, int, int]]] = defaultdict(list)
        lengths, total = [], 0
        for key in keys:
            shard, row = self._index[key]
            field = shard.fields[name]
            length = field.length(row)
            places[shard].append((row, total, total := total + length))
            lengths.append(length)
        out = np.empty((total, *field.row_shape), field.dtype)
        for shard, own in places.items():
            with shard.descriptor() as descriptor:
                for row, start, end in own:
                    shard.read_into(descriptor, row, name, out[start:end])
        return out, lengths


def set_aside(path: Path) -> None:
    """Take a damaged shard off its shelf, so that its items count as missing. `store prune` deletes it."""
    with suppress(FileNotFoundError):
        path.replace(path.with_suffix(DAMAGED_SUFFIX))
