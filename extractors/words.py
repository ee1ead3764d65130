"""Texts with the positions of their words."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

# Treebank conventions, which both role labellers learned from: "do" + "n't", "dog" + "'s", and "3.5" whole.
_WORD = re.compile(
    r"\w+?(?=n['\u2019]t\b)|n['\u2019]t\b|(?<=\w)['\u2019](?:s|m|d|re|ve|ll)\b|\d+(?:[.,:]\d+)+|\w+|[^\w\s]",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Text:
    string: str
    spans: tuple[tuple[int, int], ...]
    """Each word's first character and the one after its last."""

    @classmethod
    def of(cls, string: str) -> "Text":
        return cls(string, tuple(word.span() for word in _WORD.finditer(string)))

    @classmethod
    def pre_split(cls, string: str) -> "Text":
        return cls(string, tuple(word.span() for word in re.finditer(r"\S+", string)))

    @property
    def words(self) -> list[str]:
        return [self.string[start:end] for start, end in self.spans]


def passages(words: Sequence[str], costs: Sequence[int], limit: int) -> list[range]:
    """Cut words into runs that each cost at most `limit`, at the end of a sentence where a run holds one."""
    runs, start, spent = [], 0, 0
    for index, cost in enumerate(costs):
        while spent + cost > limit and start < index:
            end = next((i + 1 for i in reversed(range(start, index)) if words[i][-1] in ".!?"), index)
            runs.append(range(start, end))
            spent -= sum(costs[start:end])
            start = end
        spent += cost
    return [*runs, range(start, len(words))] if words else []
