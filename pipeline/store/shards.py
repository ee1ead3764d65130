"""The shard: one immutable HDF5 file of many items. docs/store.md describes the format.

An item is a few named arrays. Each name is one contiguous dataset of all the items' rows, so that an item's array is
one run of bytes, and is read with one system call straight into its place in a batch.
"""

import json
import os
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from livlr.extractors.errors import LivlrError
from livlr.pipeline.store.files import publishing
from livlr.pipeline.store.keys import KEY_LENGTH

FORMAT_VERSION = 1
Item = Mapping[str, NDArray[Any]]


class DamagedShard(LivlrError):
    def __init__(self, path: Path, reason: str) -> None:
        super().__init__(path, reason)
        self.path, self.reason = path, reason

    def __str__(self) -> str:
        return f"{self.path} is damaged: {self.reason}. The next run computes its items again."


def _checksum(key: str, rows: NDArray[Any]) -> int:
    """Covers the key and the shape too, so that no damage to a shard's index can serve one item as another."""
    return zlib.crc32(rows.data, zlib.crc32(f"{key} {rows.dtype.str} {rows.shape}".encode()))


def write_shard(path: Path, items: Mapping[str, Item], provenance: Mapping[str, Any]) -> None:
    # Through a Python file, a full disk is an ordinary OSError.
    with (
        publishing(path) as temporary,
        temporary.open("w+b") as raw,
        h5py.File(raw, "w", libver=("v110", "v110")) as file,
    ):
        file.attrs["format_version"] = FORMAT_VERSION
        file["provenance"] = np.bytes_(json.dumps(provenance))
        file["keys"] = np.array(list(items), f"S{KEY_LENGTH}")
        for name in next(iter(items.values())):
            arrays = [item[name] for item in items.values()]
            rows, offsets = np.concatenate(arrays), np.cumsum([0, *map(len, arrays)])
            file[f"data/{name}"] = rows
            file[f"offsets/{name}"] = offsets
            checksums = [_checksum(key, rows[offsets[i] : offsets[i + 1]]) for i, key in enumerate(items)]
            file[f"checksums/{name}"] = np.array(checksums, np.uint32)


@dataclass(frozen=True)
class Field:
    position: int
    """Where the dataset begins in the file."""
    dtype: np.dtype[Any]
    row_shape: tuple[int, ...]
    row_bytes: int
    offsets: NDArray[np.int64]
    checksums: NDArray[np.uint32]
    checked: bytearray

    def length(self, row: int) -> int:
        return self.offsets.item(row + 1) - self.offsets.item(row)


class Shard:
    """A shard's index. It holds no open file, so it may be sent to another process."""

    def __init__(self, path: Path) -> None:
        self.path, self.name = path, path.stem
        with self._open() as file:
            if (version := int(file.attrs["format_version"])) > FORMAT_VERSION:
                raise LivlrError(f"{path} has format version {version}, which is newer than this livlr. Upgrade livlr.")
            self.keys: list[str] = [key.decode() for key in file["keys"][()].tolist()]
            self.fields = {name: self._field(file, name) for name in file["data"]}

    def provenance(self) -> dict[str, Any]:
        with self._open() as file:
            return json.loads(file["provenance"][()])

    def read_into(self, descriptor: int, row: int, name: str, out: NDArray[Any]) -> None:
        """Fill `out` with an item's array, from this shard's open file, checking it the first time."""
        field = self.fields[name]
        if (
            out.size
            and os.preadv(descriptor, [out.data], field.position + int(field.offsets[row]) * field.row_bytes)
            != out.nbytes
        ):
            raise DamagedShard(self.path, "it is cut short")
        if not field.checked[row]:
            if _checksum(self.keys[row], out) != field.checksums[row]:
                raise DamagedShard(self.path, f"the {name} of item {self.keys[row]} fail their checksum")
            field.checked[row] = True

    def read(self, row: int, name: str) -> NDArray[Any]:
        field = self.fields[name]
        out = np.empty((field.length(row), *field.row_shape), field.dtype)
        with self.descriptor() as descriptor:
            self.read_into(descriptor, row, name, out)
        return out

    @contextmanager
    def descriptor(self) -> Iterator[int]:
        try:
            descriptor = os.open(self.path, os.O_RDONLY)
        except FileNotFoundError as error:
            raise DamagedShard(self.path, "it has been deleted") from error
        try:
            yield descriptor
        finally:
            os.close(descriptor)

    def verify(self) -> None:
        self.provenance()
        for name in self.fields:
            for row in range(len(self.keys)):
                self.read(row, name)

    @contextmanager
    def _open(self) -> Iterator[Any]:
        """Shards never change, so they need no lock, which some network file systems lack."""
        try:
            with h5py.File(self.path, "r", locking=False) as file:
                yield file
        except PermissionError:
            raise
        except (OSError, KeyError, ValueError, RuntimeError) as error:
            raise DamagedShard(self.path, f"it does not open ({error})") from error

    def _field(self, file: Any, name: str) -> Field:
        data, offsets = file["data"][name], file["offsets"][name][()]
        if offsets[0] != 0 or offsets[-1] != len(data) or (np.diff(offsets) < 0).any():
            raise ValueError(f"the offsets of {name} are out of order")
        row_bytes = data.dtype.itemsize * int(np.prod(data.shape[1:]))
        checksums = file["checksums"][name][()]
        return Field(
            data.id.get_offset() or 0,
            np.dtype(data.dtype.str),
            data.shape[1:],
            row_bytes,
            offsets,
            checksums,
            bytearray(len(self.keys)),
        )
