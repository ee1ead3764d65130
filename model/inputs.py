"""What the model is given. A batch holds each clip, each text and each set of sentences once.

Shapes, here and in the rest of this package:

    V clips    F frames    K objects a frame    d the model's width
    S texts    T tokens a text    P tokens of all S texts    N role nodes a sentence
    G sets of sentences    M sentences a set    L tokens a set
    B questions    C choices    A answers

Every padded axis has a mask, true where the value is real. Padded values may be anything finite.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Self

import torch
from torch import Tensor


@dataclass(frozen=True)
class Tensors:
    def map(self, function: Callable[[Tensor], Tensor]) -> Self:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        nested = {name: value.map(function) for name, value in values.items() if isinstance(value, Tensors)}
        return replace(self, **nested, **{name: function(x) for name, x in values.items() if isinstance(x, Tensor)})

    def to(self, device: torch.device) -> Self:
        return self.map(lambda tensor: tensor.to(device, non_blocking=True))

    def pin_memory(self) -> Self:
        return self.map(lambda tensor: tensor.pin_memory() if tensor.is_cpu else tensor)


@dataclass(frozen=True)
class Texts(Tensors):
    """Texts with their tokens end to end, so that no projection is spent on padding.

    Sorted by length they run fastest.
    """

    tokens: Tensor  # [P, 768]
    words: Tensor  # [P], equal for tokens of equal words; 0 matches nothing
    index: Tensor  # [S, T], into P
    mask: Tensor  # [S, T]
    lengths: tuple[int, ...]  # on the host, so that reading them never waits for the device


@dataclass(frozen=True)
class Objects(Tensors):
    features: Tensor  # [V, F, K, 2048]
    boxes: Tensor  # [V, F, K, 4], x1 y1 x2 y2 as fractions of the frame
    scores: Tensor  # [V, F, K], the detector's
    frame_size: Tensor  # [V, 2], width and height
    phrase: Tensor  # [V, F, K], into `phrases`
    phrases: Tensor  # [distinct phrases, 768]
    mask: Tensor  # [V, F, K]


@dataclass(frozen=True)
class RoleGraphs(Tensors):
    members: Tensor  # the tokens (into P) of every real node, node after node
    starts: Tensor  # [real nodes], where each begins in `members`
    roles: Tensor  # [real nodes], into ROLES
    index: Tensor  # [S, N], into the real nodes
    mask: Tensor  # [S, N]
    edges: Tensor  # [S, 1 + N, 1 + N]; node 0 is the event


@dataclass(frozen=True)
class Sentences(Tensors):
    texts: Texts
    graphs: RoleGraphs | None
    sets: Tensor  # [G, M], into S
    mask: Tensor  # [G, M]
    tokens: Tensor  # [G, L], into P
    token_owner: Tensor  # [G, L], into M
    token_mask: Tensor  # [G, L]


@dataclass(frozen=True)
class Videos(Tensors):
    """Everything that does not depend on the question. What no stream reads is None."""

    appearance: Tensor | None  # [V, F, 2048]
    objects: Objects | None
    sentences: Sentences | None


@dataclass(frozen=True)
class Grouping(Tensors):
    """Which clip, or which set of sentences, each question belongs to."""

    group: Tensor  # [B]
    rank: Tensor  # [B], among the questions of its group
    largest: int

    @classmethod
    def of(cls, groups: Sequence[int]) -> "Grouping":
        seen: Counter[int] = Counter()
        ranks = []
        for group in groups:
            ranks.append(seen[group])
            seen[group] += 1
        return cls(torch.tensor(groups), torch.tensor(ranks), max(seen.values()))

    def matmul(self, own: Tensor, shared: Tensor) -> Tensor:
        """`own @ shared[group]` for [B, heads, rows, i] and [groups, heads, i, j], without copying `shared`."""
        _, heads, rows, inner = own.shape
        stacked = own.new_zeros(len(shared), heads, self.largest, rows, inner)
        stacked[self.group, :, self.rank] = own
        return (stacked.flatten(2, 3) @ shared).unflatten(2, (self.largest, rows))[self.group, :, self.rank]


@dataclass(frozen=True)
class Questions(Tensors):
    """Either all open-ended or all multiple choice."""

    texts: Texts
    text: Tensor  # [B], into `texts`
    clip: Grouping
    sentence_set: Grouping
    choices: Tensor | None  # [B, C], into `texts`
    choice_mask: Tensor | None  # [B, C]
