"""From questions to the model's inputs, read from the store a batch at a time and still in float16."""

import sys
from collections.abc import Iterable, Sequence
from functools import lru_cache, partial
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
from livlr.pipeline.training.ragged import Integers, pad, pad_lists, ranges
from livlr.pipeline.training.resident import Resident, keep_what_fits
from livlr.pipeline.training.role_graphs import role_graph
from livlr.pipeline.video.clips import Clip

REMEMBERED_TEXTS, REMEMBERED_CLIPS = 500_000, 20_000
ARRAYS = {
    "appearance": ("features",),
    "objects": ("features", "boxes", "scores", "frame_size", "mask"),
    "tokens": ("features", "words"),
}
"""What goes from the store to the model as it is."""
Graph = tuple[NDArray[np.int16], NDArray[np.int16]]
"""Nodes as (role, first token, tokens), and edges."""


class Collator:
    def __init__(self, features: Features, shape: Architecture, clip_keys: dict[Clip, str]) -> None:
        self.features, self.shape, self.clip_keys = features, shape, clip_keys
        self.tokens = features.shelf("tokens")
        self.resident: dict[tuple[str, str], Resident] = {}
        self._graph = lru_cache(REMEMBERED_TEXTS)(partial(_read_graph, features))
        self._phrase = lru_cache(REMEMBERED_TEXTS)(partial(_read_phrase, features))
        self._labels = lru_cache(REMEMBERED_CLIPS)(partial(_read_labels, features))

    def keep(self, questions: Sequence[Question], device: torch.device, room: float) -> None:
        """Hold these questions' features on the device, as far as `room` bytes allow. No others may then be asked."""
        sets = {q.sentences for q in questions} if self.shape.reads else ()
        texts = {text for q in questions for text in (q.question, *q.choices)}.union(*sets)
        clips = list({self.clip_keys[q.clip] for q in questions}) if self.shape.sees else []
        keys = {
            "appearance": clips if "image" in self.shape.streams else [],
            "objects": clips if "object" in self.shape.streams else [],
            "tokens": list(map(text_key, texts)),
        }
        wanted = {
            (stage, name): (self.features.shelf(stage), keys[stage])
            for stage, names in ARRAYS.items()
            for name in names
            if keys[stage]
        }
        self.resident = keep_what_fits(wanted, device, room)

    def __call__(self, questions: Sequence[Question]) -> tuple[Videos, Questions]:
        """The questions are all open-ended or all multiple choice."""
        streams = self.shape.streams
        clips, clip = _distinct(self.clip_keys[q.clip] if self.shape.sees else "" for q in questions)
        sets, sentence_set = _distinct(q.sentences if self.shape.reads else () for q in questions)
        videos = Videos(
            appearance=self._stack("appearance", "features", clips) if "image" in streams else None,
            objects=self._objects(clips) if "object" in streams else None,
            sentences=self._sentences(sets, questions[0].question) if self.shape.reads else None,
        )
        texts, rows = self.texts(text for q in questions for text in (q.question, *q.choices))
        choices, choice_mask = (
            pad_lists([[rows[text] for text in q.choices] for q in questions]) if questions[0].choices else (None, None)
        )
        text = torch.tensor([rows[q.question] for q in questions])
        return videos, Questions(texts, text, Grouping.of(clip), Grouping.of(sentence_set), choices, choice_mask)

    def texts(self, strings: Iterable[str]) -> tuple[Texts, dict[str, int]]:
        """The distinct texts, longest first, and the row of each."""
        keys = {text: text_key(text) for text in dict.fromkeys(strings)}
        order = sorted(keys, key=lambda text: -self.tokens.length(keys[text], "words"))
        tokens, lengths = self._gather("tokens", "features", [keys[text] for text in order])
        words, _ = self._gather("tokens", "words", [keys[text] for text in order])
        index, mask = pad(np.arange(len(tokens)), np.array(lengths))
        return Texts(tokens, words, index, mask, tuple(lengths)), {text: row for row, text in enumerate(order)}

    def _gather(self, stage: str, name: str, keys: list[str]) -> tuple[Tensor, list[int]]:
        if resident := self.resident.get((stage, name)):
            return resident.gather(keys)
        rows, lengths = self.features.shelf(stage).gather(keys, name)
        return torch.from_numpy(rows), lengths

    def _stack(self, stage: str, name: str, clips: list[str]) -> Tensor:
        return self._gather(stage, name, clips)[0].unflatten(0, (len(clips), -1))

    def _objects(self, clips: list[str]) -> Objects:
        own = list(map(self._labels, clips))
        rows = {phrase: row for row, phrase in enumerate(dict.fromkeys(chain(*(texts for texts, _ in own))))}
        phrase = np.stack([np.array([rows[text] for text in texts] or [0])[label] for texts, label in own])
        phrases = np.array(list(map(self._phrase, rows)) or [np.zeros(self.tokens.width("features"), np.float16)])
        stored = {name: self._stack("objects", name, clips) for name in ARRAYS["objects"]}
        return Objects(phrase=torch.from_numpy(phrase), phrases=torch.from_numpy(phrases), **stored)

    def _sentences(self, sets: list[tuple[str, ...]], filler: str) -> Sentences:
        """A batch with no text at all still needs one row, which no set refers to; `filler` gives it."""
        texts, rows = self.texts(chain(*sets) if any(sets) else [filler])
        members, mask = pad_lists([[rows[text] for text in own] for own in sets])
        starts = texts.index[:, 0].numpy()
        lengths = np.array(texts.lengths)[members] * mask.numpy()
        tokens, token_mask = pad(ranges(starts[members].ravel(), lengths.ravel()), lengths.sum(1))
        owner, _ = pad(np.repeat(np.indices(lengths.shape)[1], lengths.ravel()), lengths.sum(1))
        graphs = None
        if "role" in self.shape.streams:
            graphs = _join_graphs([self._graph(text) for text in rows] if any(sets) else [_NO_GRAPH], starts)
        return Sentences(texts, graphs, members, mask, tokens, owner, token_mask)


def _read_labels(features: Features, clip: str) -> tuple[list[str], NDArray[np.int32]]:
    """A clip's distinct phrases, and which of them each object has."""
    shelf = features.shelf("objects")
    return list(map(sys.intern, phrases_of(shelf.read(clip, "labels")))), shelf.read(clip, "label")


def _read_phrase(features: Features, text: str) -> NDArray[np.float16]:
    return features.shelf("tokens").read(text_key(text), "features").mean(0, dtype=np.float32).astype(np.float16)


def _read_graph(features: Features, sentence: str) -> Graph:
    key, shelf = text_key(sentence), features.shelf("roles")
    pieces = features.shelf("tokens").read(key, "word_pieces").tolist() or [(0, 1)]
    stored = zip(shelf.read(key, "spans").tolist(), shelf.read(key, "roles").tolist(), strict=True)
    graph = role_graph(((verb, Span(role.decode(), start, end)) for (verb, start, end), role in stored), len(pieces))
    nodes = [
        (ROLES.index(role), pieces[start][0], pieces[end - 1][1] - pieces[start][0]) for role, start, end in graph.nodes
    ]
    return np.array(nodes, np.int16), np.array(graph.edges, np.int16)


_NO_GRAPH = np.array([(0, 0, 1)], np.int16), np.array([(0, 1)], np.int16)


def _join_graphs(graphs: list[Graph], token_starts: Integers) -> RoleGraphs:
    nodes, edges = zip(*graphs, strict=True)
    counts = np.array(list(map(len, nodes)))
    roles, firsts, sizes = np.concatenate(nodes).astype(np.int64).T
    index, mask = pad(np.arange(len(roles)), counts)
    joined = np.zeros((len(graphs), 1 + mask.shape[1], 1 + mask.shape[1]), bool)
    joined[np.repeat(np.arange(len(graphs)), list(map(len, edges))), *np.concatenate(edges).T] = True
    members = torch.from_numpy(ranges(firsts + np.repeat(token_starts, counts), sizes))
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
