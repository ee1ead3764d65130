"""The built-in role labeller: a small head on BERT's frozen middle layers.

BERT sees each sentence once, whatever its number of verbs. A BiLSTM finds the verbs, and three more read the sentence
again from each verb's point of view. Every batch holds sentences of one length, so nothing is padded.
"""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import torch
from safetensors import safe_open
from torch import Tensor, nn
from torch.nn import functional

from livlr.extractors.bert import EncodedText
from livlr.extractors.compute import Compute
from livlr.extractors.pretrained import load_strictly, read_state
from livlr.extractors.roles.frames import Frame
from livlr.extractors.roles.viterbi import best_tags
from livlr.extractors.words import passages

MAX_WORDS = 200
"""Longer texts are labelled passage by passage. No training sentence is this long."""
MAX_DISTANCE = 16
BATCH_WORDS = 4096


class RoleHead(nn.Module):
    def __init__(self, labels: int, inputs: int = 1536, width: int = 320, dropout: float = 0.0) -> None:
        super().__init__()
        self.dropout = nn.Dropout(dropout)
        self.project = nn.Linear(inputs, width)
        self.lstms = nn.ModuleList(nn.LSTM(width, width // 2, batch_first=True, bidirectional=True) for _ in range(4))
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(4))
        self.verb = nn.Linear(width, 1)
        self.predicate = nn.Linear(width, 2 * width)
        self.distance = nn.Embedding(2 * MAX_DISTANCE + 1, width)
        self.tag = nn.Linear(width, labels)

    def read(self, syntax: Tensor) -> Tensor:
        """[sentences, words, 1536] to the states that all of a sentence's verbs share."""
        return self._layer(0, self.project(self.dropout(functional.layer_norm(syntax, syntax.shape[-1:]))))

    def verb_logits(self, states: Tensor) -> Tensor:
        return self.verb(states).squeeze(-1)

    def tag_logits(self, states: Tensor, sentence: Tensor, predicate: Tensor) -> Tensor:
        """[frames, words, labels], for frames given by their sentence's and their predicate's index."""
        scale, shift = self.predicate(states[sentence, predicate])[:, None].chunk(2, -1)
        distance = torch.arange(states.shape[1], device=states.device) - predicate[:, None]
        position = self.distance(distance.clamp(-MAX_DISTANCE, MAX_DISTANCE) + MAX_DISTANCE)
        states = states[sentence] * (1 + scale) + shift + position
        for layer in range(1, len(self.lstms)):
            states = self._layer(layer, states)
        return self.tag(states)

    def _layer(self, index: int, states: Tensor) -> Tensor:
        return self.norms[index](states + self.dropout(self.lstms[index](states)[0]) * 2)


class BuiltinLabeller:
    def __init__(self, weights: Path, compute: Compute) -> None:
        self.compute = compute
        with safe_open(weights, "pt") as file:
            self.labels: list[str] = json.loads(file.metadata()["labels"])
        self.head = RoleHead(len(self.labels))
        load_strictly(self.head, read_state(weights), weights)
        self.head.to(compute.device, compute.dtype)

    @torch.inference_mode()
    def verbs(self, texts: Sequence[EncodedText]) -> list[list[int]]:
        """The indices of each text's verbs, auxiliaries included."""
        found: list[list[int]] = [[] for _ in texts]
        for batch, states in self._read(texts):
            for row, word in self._find_verbs(states):
                text, passage = batch[row]
                found[text].append(passage[word])
        return [sorted(words) for words in found]

    @torch.inference_mode()
    def __call__(self, texts: Sequence[EncodedText], verbs: Sequence[Sequence[int]] | None = None) -> list[list[Frame]]:
        """Each text's frames, left to right: for the given verbs, or else for those it finds."""
        frames: list[list[Frame]] = [[] for _ in texts]
        for batch, states in self._read(texts):
            if verbs is None:
                chosen = self._find_verbs(states)
            else:
                chosen = [
                    [row, v - run.start] for row, (text, run) in enumerate(batch) for v in verbs[text] if v in run
                ]
            for (row, word), tags in zip(chosen, self._tag(states, chosen) if chosen else [], strict=True):
                text, passage = batch[row]
                frames[text].append(Frame.within(passage, len(texts[text].word_pieces), passage[word], tags))
        return [sorted(own, key=lambda frame: frame.predicate) for own in frames]

    def _read(self, texts: Sequence[EncodedText]) -> Iterator[tuple[list[tuple[int, range]], Tensor]]:
        """Batches of passages of one length, each as (text, words), with their states."""
        groups = defaultdict(list)
        for index, text in enumerate(texts):
            assert text.syntax is not None, "the labeller needs BERT to be called with syntax=True"
            for passage in passages(text.text.words, [1] * len(text.syntax), MAX_WORDS):
                groups[len(passage)].append(((index, passage), text.syntax[passage.start : passage.stop]))
        for length, group in groups.items():
            for start in range(0, len(group), BATCH_WORDS // length):
                batch, syntax = zip(*group[start : start + BATCH_WORDS // length], strict=True)
                yield list(batch), self.head.read(torch.stack(syntax).to(self.compute.dtype))

    def _find_verbs(self, states: Tensor) -> list[list[int]]:
        return (self.head.verb_logits(states) > 0).nonzero().tolist()

    def _tag(self, states: Tensor, chosen: list[list[int]]) -> list[list[str]]:
        sentence, predicate = torch.tensor(chosen, device=states.device).unbind(1)
        scores = self.head.tag_logits(states, sentence, predicate).float().log_softmax(-1)
        at_predicate = torch.arange(states.shape[1], device=states.device) == predicate[:, None]
        is_verb_tag = torch.tensor([label == "B-V" for label in self.labels], device=states.device)
        scores = scores.masked_fill(at_predicate[..., None] != is_verb_tag, -torch.inf)
        tags = best_tags(scores, torch.full_like(predicate, states.shape[1]), self.labels)
        return [[self.labels[tag] for tag in row] for row in tags.tolist()]
