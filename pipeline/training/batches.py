"""From questions to the model's inputs, read from the store a batch at a time and still in float16."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from livlr.extractors.roles.frames import Span
from livlr.model.architecture import ROLES, Architecture
from livlr.model.inputs import Grouping, Objects, Questions, RoleGraphs, Sentences, Texts, Videos
from livlr.pipeline.datasets.records import Question
from livlr.pipeline.stages.features import Features
from livlr.pipeline.stages.items import phrases_of
from livlr.pipeline.store.keys import text_key
from livlr.pipeline.training.resident import Resident
from livlr.pipeline.training.role_graphs import role_graph
from livlr.pipeline.video.clips import Clip

REMEMBERED_GRAPHS = 500_000
Integers = NDArray[np.int64]


class Collator:
    def __init__(self, features: Features, shape: Architecture, clip_keys: dict[Clip, str]) -> None:
        self.features, self.shape, self.clip_keys = features, shape, clip_keys
        self.tokens = features.shelf("tokens")
        self.resident: dict[str, Resident] = {}
        self._graphs: dict[str, tuple[NDArray[np.int16], NDArray[np.int16]]] = {}
        self._phrases: dict[str, NDArray[np.float16]] = {}

    def __call__(self, questions: Sequence[Question]) -> tuple[Videos, Questions]:
        """The questions are all open-ended or all multiple choice."""
        streams = self.shape.streams
        clips, clip = _distinct(self.clip_keys[q.clip] if self.shape.sees else "" for q in questions)
        sets, sentence_set = _distinct(q.sentences if self.shape.reads else () for q in questions)
        videos = Videos(
            appearance=self._visual("appearance", clips) if "image" in streams else None,
            objects=self._objects(clips) if "object" in streams else None,
            sentences=self._sentences(sets, questions[0].question) if self.shape.reads else None,
        )
        texts, rows = self.texts(text for q in questions for text in (q.question, *q.choices))
        choices, choice_mask = (
            _padded([[rows[text] for text in q.choices] for q in questions]) if questions[0].choices else (None, None)
        )
        text = torch.tensor([rows[q.question] for q in questions])
        return videos, Questions(texts, text, Grouping.of(clip), Grouping.of(sentence_set), choices, choice_mask)

    def texts(self, strings: Iterable[str]) -> tuple[Texts, dict[str, int]]:
        """The distinct texts, longest first, and the row of each."""
        keys = {text: text_key(text) for text in dict.fromkeys(strings)}
        order = sorted(keys, key=lambda text: -self.tokens.length(keys[text], "words"))
        tokens, lengths = self.tokens.gather([keys[text] for text in order], "features")
        words, _ = self.tokens.gather([keys[text] for text in order], "words")
        index, mask = _pad(np.arange(len(tokens)), np.array(lengths))
        texts = Texts(torch.from_numpy(tokens), torch.from_numpy(words), index, mask, tuple(lengths))
        return texts, {text: row for row, text in enumerate(order)}

    def _visual(self, stage: str, clips: list[str]) -> Tensor:
        if resident := self.resident.get(stage):
            return resident.stack(clips)
        return torch.from_numpy(self.features.shelf(stage).stack(clips, "features"))

    def _objects(self, clips: list[str]) -> Objects:
        shelf = self.features.shelf("objects")
        own = [phrases_of(shelf.read(key, "labels")) for key in clips]
        rows = {phrase: row for row, phrase in enumerate(dict.fromkeys(chain(*own)))}
        labels = shelf.stack(clips, "label")
        phrase = np.stack(
            [np.array([rows[text] for text in texts] or [0])[label] for texts, label in zip(own, labels, strict=True)]
        )
        phrases = np.stack(
            [self._phrase(text) for text in rows] or [np.zeros(self.tokens.width("features"), np.float16)]
        )
        small = {name: torch.from_numpy(shelf.stack(clips, name)) for name in ("boxes", "scores", "frame_size", "mask")}
        features = self._visual("objects", clips)
        return Objects(features, phrase=torch.from_numpy(phrase), phrases=torch.from_numpy(phrases), **small)

    def _phrase(self, text: str) -> NDArray[np.float16]:
        if text not in self._phrases:
            self._phrases[text] = (
                self.tokens.read(text_key(text), "features").mean(0, dtype=np.float32).astype(np.float16)
            )
        return self._phrases[text]

    def _sentences(self, sets: list[tuple[str, ...]], filler: str) -> Sentences:
        """A batch with no text at all still needs one row, which no set refers to; `filler` gives it."""
        texts, rows = self.texts(chain(*sets) if any(sets) else [filler])
        members, mask = _padded([[rows[text] for text in own] for own in sets])
        starts = texts.index[:, 0].numpy()
        lengths = np.array(texts.lengths)[members] * mask.numpy()
        tokens, token_mask = _pad(_ranges(starts[members].ravel(), lengths.ravel()), lengths.sum(1))
        owner, _ = _pad(np.repeat(np.indices(lengths.shape)[1], lengths.ravel()), lengths.sum(1))
        graphs = None
        if "role" in self.shape.streams:
            graphs = _join_graphs([self._graph(text) for text in rows] if any(sets) else [_NO_GRAPH], starts)
        return Sentences(texts, graphs, members, mask, tokens, owner, token_mask)

    def _graph(self, sentence: str) -> tuple[NDArray[np.int16], NDArray[np.int16]]:
        """Nodes as (role, first token, tokens), and edges."""
        if sentence not in self._graphs:
            key, shelf = text_key(sentence), self.features.shelf("roles")
            pieces = self.tokens.read(key, "word_pieces").tolist() or [(0, 1)]
            stored = zip(shelf.read(key, "spans").tolist(), shelf.read(key, "roles").tolist(), strict=True)
            graph = role_graph(
                ((verb, Span(role.decode(), start, end)) for (verb, start, end), role in stored), len(pieces)
            )
            nodes = [
                (ROLES.index(role), pieces[start][0], pieces[end - 1][1] - pieces[start][0])
                for role, start, end in graph.nodes
            ]
            if len(self._graphs) >= REMEMBERED_GRAPHS:
                self._graphs.clear()
            self._graphs[sentence] = np.array(nodes, np.int16), np.array(graph.edges, np.int16)
        return self._graphs[sentence]


_NO_GRAPH = np.array([(0, 0, 1)], np.int16), np.array([(0, 1)], np.int16)


def _join_graphs(graphs: list[tuple[NDArray[np.int16], NDArray[np.int16]]], token_starts: Integers) -> RoleGraphs:
    nodes, edges = zip(*graphs, strict=True)
    counts = np.array(list(map(len, nodes)))
    roles, firsts, sizes = np.concatenate(nodes).astype(np.int64).T
    index, mask = _pad(np.arange(len(roles)), counts)
    joined = np.zeros((len(graphs), 1 + mask.shape[1], 1 + mask.shape[1]), bool)
    joined[np.repeat(np.arange(len(graphs)), list(map(len, edges))), *np.concatenate(edges).T] = True
    members = torch.from_numpy(_ranges(firsts + np.repeat(token_starts, counts), sizes))
    return RoleGraphs(
        members,
        torch.tensor(sizes.cumsum() - sizes),
        torch.tensor(roles),
        index,
        mask,
        torch.from_numpy(joined | joined.mT),
    )


def _distinct(values: Iterable[Any]) -> tuple[list[Any], list[int]]:
    """The distinct values, and each value's place among them."""
    places: dict[Any, int] = {}
    index = [places.setdefault(value, len(places)) for value in values]
    return list(places), index


def _ranges(starts: Integers, lengths: Integers) -> Integers:
    """range(start, start + length) for each pair, end to end."""
    return np.repeat(starts - (lengths.cumsum() - lengths), lengths) + np.arange(lengths.sum())


def _pad(values: Integers, lengths: Integers) -> tuple[Tensor, Tensor]:
    """Rows that lie end to end, as a matrix of at least one column, and its mask."""
    mask = np.arange(max(1, lengths.max())) < lengths[:, None]
    padded = np.zeros(mask.shape, np.int64)
    padded[mask] = values
    return torch.from_numpy(padded), torch.from_numpy(mask)


def _padded(rows: list[list[int]]) -> tuple[Tensor, Tensor]:
    return _pad(np.fromiter(chain(*rows), np.int64), np.array(list(map(len, rows))))
