"""What every role labeller gives."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple


class Span(NamedTuple):
    role: str
    start: int
    end: int


@dataclass(frozen=True)
class Frame:
    """One predicate, by its word's index, and a BIO tag for every word of the text."""

    predicate: int
    tags: tuple[str, ...]

    @classmethod
    def within(cls, passage: range, length: int, predicate: int, tags: Sequence[str]) -> "Frame":
        """The frame of a text of `length` words, of which only `passage` was tagged."""
        return cls(predicate, ("O",) * passage.start + tuple(tags) + ("O",) * (length - passage.stop))

    def spans(self) -> list[Span]:
        """The tagged spans. An I tag that continues nothing starts one, as AllenNLP's word tags allow that."""
        spans: list[Span] = []
        for index, tag in enumerate(self.tags):
            if tag[0] == "I" and spans and spans[-1].role == tag[2:] and spans[-1].end == index:
                spans[-1] = spans[-1]._replace(end=index + 1)
            elif tag != "O":
                spans.append(Span(tag[2:], index, index + 1))
        return spans
