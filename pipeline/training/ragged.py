"""Rows of unequal length that lie end to end."""

from itertools import chain

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

Integers = NDArray[np.int64]


def ranges(starts: Integers, lengths: Integers) -> Integers:
    """range(start, start + length) for each pair, end to end."""
    return np.repeat(starts - (lengths.cumsum() - lengths), lengths) + np.arange(lengths.sum())


def pad(values: Integers, lengths: Integers) -> tuple[Tensor, Tensor]:
    """The rows as a matrix of at least one column, and its mask."""
    mask = np.arange(lengths.max(initial=1)) < lengths[:, None]
    padded = np.zeros(mask.shape, np.int64)
    padded[mask] = values
    return torch.from_numpy(padded), torch.from_numpy(mask)


def pad_lists(rows: list[list[int]]) -> tuple[Tensor, Tensor]:
    return pad(np.fromiter(chain(*rows), np.int64), np.array(list(map(len, rows))))
