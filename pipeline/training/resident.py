"""Visual features that stay on the GPU from epoch to epoch. They are nearly all of a batch's bytes."""

from collections.abc import Sequence

import torch
from torch import Tensor

from livlr.pipeline.store.shelves import Shelf

CLIPS_AT_ONCE = 64


class Resident:
    def __init__(self, shelf: Shelf, keys: Sequence[str], device: torch.device) -> None:
        self.rows = {key: row for row, key in enumerate(keys)}
        shape = shelf.read(keys[0], "features").shape
        self.table = torch.empty(len(keys), *shape, dtype=torch.float16, device=device)
        for start in range(0, len(keys), CLIPS_AT_ONCE):
            rows = slice(start, start + CLIPS_AT_ONCE)
            self.table[rows] = torch.from_numpy(shelf.stack(keys[rows], "features"))

    def stack(self, keys: Sequence[str]) -> Tensor:
        rows = torch.tensor([self.rows[key] for key in keys])
        return self.table.index_select(0, rows.to(self.table.device, non_blocking=True))


def keep_what_fits(
    shelves: dict[str, Shelf], keys: Sequence[str], device: torch.device, room: float
) -> dict[str, Resident]:
    """By stage, those of the shelves whose features for these clips fit in `room` bytes."""
    kept = {}
    for stage, shelf in shelves.items():
        if (size := len(keys) * shelf.read(keys[0], "features").nbytes) <= room:
            kept[stage], room = Resident(shelf, keys, device), room - size
    return kept
