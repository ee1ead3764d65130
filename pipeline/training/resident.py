"""Features that stay on the GPU from epoch to epoch, so that a batch is put together without reading a file."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from livlr.pipeline.store.shelves import Shelf
from livlr.pipeline.training.ragged import ranges

BYTES_AT_ONCE = 1 << 28


class Resident:
    """One array of each of some items of a shelf."""

    def __init__(self, shelf: Shelf, keys: Sequence[str], name: str, device: torch.device) -> None:
        self.places = {key: place for place, key in enumerate(keys)}
        self.lengths = np.array([shelf.length(key, name) for key in keys])
        self.starts = self.lengths.cumsum() - self.lengths
        first = torch.from_numpy(shelf.read(keys[0], name))
        self.table = torch.empty(int(self.lengths.sum()), *first.shape[1:], dtype=first.dtype, device=device)
        step = max(1, len(keys) * BYTES_AT_ONCE // self.table.nbytes)
        for start in range(0, len(keys), step):
            rows, _ = shelf.gather(keys[start : start + step], name)
            self.table[self.starts[start] :][: len(rows)] = torch.from_numpy(rows)

    def gather(self, keys: Sequence[str]) -> tuple[Tensor, list[int]]:
        """As `Shelf.gather`."""
        places = [self.places[key] for key in keys]
        lengths = self.lengths[places]
        rows = torch.from_numpy(ranges(self.starts[places], lengths))
        return self.table.index_select(0, rows.to(self.table.device, non_blocking=True)), lengths.tolist()


def keep_what_fits(
    wanted: Mapping[tuple[str, str], tuple[Shelf, Sequence[str]]], device: torch.device, room: float
) -> dict[tuple[str, str], Resident]:
    """Of the arrays that are wanted, by stage and name, the first that fit in `room` bytes."""
    kept = {}
    for (stage, name), (shelf, keys) in wanted.items():
        size = sum(shelf.length(key, name) for key in keys) * shelf.shard_of(keys[0]).fields[name].row_bytes
        if size <= room:
            kept[stage, name], room = Resident(shelf, keys, name, device), room - size
    return kept
