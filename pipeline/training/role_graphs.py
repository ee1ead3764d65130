"""A sentence's role graph, from its frames."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from livlr.extractors.roles.frames import Span
from livlr.model.architecture import ROLES

MAX_VERBS, MAX_ARGUMENTS = 4, 6
EVENT = 0


class RoleGraph(NamedTuple):
    nodes: list[Span]
    """Spans of words, each with one of ROLES. The first is node 1: node 0 is the event."""
    edges: list[tuple[int, int]]
    """Each joins its two nodes both ways."""


def role_graph(spans: Iterable[tuple[int, Span]], words: int) -> RoleGraph:
    """From (predicate, span) pairs. The event is joined to each verb, and a verb to its arguments."""
    frames: dict[int, list[Span]] = defaultdict(list)
    for predicate, span in spans:
        frames[predicate].append(span)
    nodes: dict[Span, int] = {}
    edges, verbs, arguments = [], 0, 0
    for frame in frames.values():
        heads = [span for span in frame if span.role == "V"]
        # A frame with no argument is a bare auxiliary.
        if len(heads) != 1 or len(frame) == 1 or heads[0] in nodes or verbs == MAX_VERBS:
            continue
        verbs += 1
        verb = nodes[heads[0]] = len(nodes) + 1
        edges.append((EVENT, verb))
        for span in frame:
            role = span.role.removeprefix("C-").removeprefix("R-")
            node = span._replace(role=role if role in ROLES else "NOUN")
            if span.role != "V" and node not in nodes and arguments < MAX_ARGUMENTS:
                arguments += 1
                nodes[node] = len(nodes) + 1
            if span.role != "V" and node in nodes:
                edges.append((verb, nodes[node]))
    return RoleGraph(list(nodes), edges) if nodes else RoleGraph([Span("NOUN", 0, words)], [(EVENT, 1)])
