"""What `plus` adds to the paper: the question and its choices attend to a stream's details before any pooling.

A probe is the question or one of its choices, so there are Q = 1 + C of them. H is the number of heads.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from livlr.model.architecture import Architecture
from livlr.model.encoders import Details
from livlr.model.inputs import Grouping
from livlr.model.layers import masked_softmax


@dataclass(frozen=True)
class Probes:
    states: Tensor  # [B, Q, d]; a choice's includes the question's
    tokens: Tensor  # [B, Q, T, d]
    words: Tensor  # [B, Q, T], 0 for padding


@dataclass(frozen=True)
class Memory:
    """A stream's details, ready to be attended to."""

    details: Details
    keys: Tensor  # [groups, H, d / H, L]
    values: Tensor  # [groups, H, L, d / H]


class WordMatching(nn.Module):
    """Evidence from the words that a probe shares with the text. Each probe token learns how much its matches count."""

    REACH = 2
    """A match speaks for the tokens this far to either side of it, and for its whole sentence."""

    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        self.heads = shape.heads
        self.votes = nn.Linear(shape.width, (2 * self.REACH + 3) * shape.heads)
        self.summary = nn.Linear(2 * shape.heads, shape.width, bias=False)
        with torch.no_grad():  # at first, sentences that share more words get more attention, and shared words count
            self.votes.bias[-2 * shape.heads :] = 1.0

    def forward(self, probes: Probes, words: Tensor, owner: Tensor, sentences: int) -> tuple[Tensor, Tensor]:
        """From the text's words and their sentences [B, L]: attention's bias [B, H, Q, L], and a summary [B, Q, d]."""
        votes = self.votes(probes.tokens).unflatten(-1, (-1, self.heads))  # [B, Q, T, votes, H]
        real = probes.words != 0
        same = ((probes.words[..., None] == words[:, None, None]) & real[..., None]).to(votes)  # [B, Q, T, L]
        belongs = (owner[..., None] == torch.arange(sentences, device=owner.device)).to(votes)  # [B, L, M]
        in_sentence = torch.einsum("bqtl,blm->bqtm", same, belongs).clamp(max=1)

        by_sentence = torch.einsum("bqth,bqtm->bhqm", votes[..., -2, :], in_sentence)
        bias = by_sentence.take_along_dim(owner[:, None, None], -1)
        nearby = torch.einsum("bqtoh,bqtl->obhql", votes[..., :-2, :], same)
        place = torch.arange(words.shape[1], device=owner.device)
        for offset, vote in enumerate(nearby.unbind(), -self.REACH):
            beside = (owner.roll(offset, 1) == owner) & (place - offset >= 0) & (place - offset < len(place))
            bias = bias + vote.roll(offset, -1) * beside[:, None, None]

        covered = torch.einsum("bqth,bqt->bqh", votes[..., -1, :], in_sentence.amax(-1))
        share = covered / real.sum(-1, keepdim=True).clamp(min=1)
        # A choice looks where the question does, and where its own words are.
        bias = torch.cat([bias[:, :, :1], bias[:, :, 1:] + bias[:, :, :1]], 2)
        return bias, self.summary(torch.cat([covered, 4 * share], -1))


class Reader(nn.Module):
    """Multi-head attention from the probes to one stream's details."""

    def __init__(self, shape: Architecture, *, matching: bool) -> None:
        super().__init__()
        self.heads = shape.heads
        self.query = nn.Linear(shape.width, shape.width)
        self.key_value = nn.Linear(shape.width, 2 * shape.width, bias=False)
        self.output = nn.Linear(shape.width, shape.width, bias=False)
        self.matching = WordMatching(shape) if matching else None

    def remember(self, details: Details) -> Memory:
        keys, values = self.key_value(details.items).unflatten(-1, (2, self.heads, -1)).permute(2, 0, 3, 1, 4)
        return Memory(details, keys.mT, values)

    def forward(self, probes: Probes, memory: Memory, grouping: Grouping, visible: Tensor) -> tuple[Tensor, Tensor]:
        """What each probe read [B, Q, d] and its attention [B, H, Q, L], within the `visible` nodes [B, n]."""
        details, group = memory.details, grouping.group
        owner = details.owner[group]
        mask = details.mask[group] & visible.gather(1, owner)
        queries = self.query(probes.states).unflatten(-1, (self.heads, -1)).transpose(1, 2)
        scores, summary = grouping.matmul(queries / math.sqrt(queries.shape[-1]), memory.keys), 0
        if self.matching is not None and details.words is not None:
            bias, summary = self.matching(probes, details.words[group] * mask, owner, visible.shape[1])
            scores = scores + bias
        weights = masked_softmax(scores, mask[:, None, None])
        return self.output(grouping.matmul(weights, memory.values).transpose(1, 2).flatten(2)) + summary, weights


class Copying(nn.Module):
    """Raises each open-ended answer by the attention that the question paid to its word."""

    answer_words: Tensor

    def __init__(self, shape: Architecture, answers: int) -> None:
        super().__init__()
        self.register_buffer("answer_words", torch.zeros(answers, dtype=torch.long))
        self.gate = nn.Linear(shape.width, shape.heads)

    def forward(self, question: Tensor, weights: Tensor, words: Tensor) -> Tensor:
        """From the question [B, d], its attention [B, H, L] and the words attended to [B, L]: [B, A]."""
        gates = functional.softplus(self.gate(question).float())
        attention = (gates[..., None] * weights).sum(1) / gates.sum(1, keepdim=True)
        known = self.answer_words.sort().values
        slot = torch.searchsorted(known, words).clamp(max=len(known) - 1)
        spells = (known[slot] == words) & (words != 0)
        mass = attention.new_zeros(len(words), len(known)).scatter_add(1, slot, attention * spells)
        return (
            2 * gates.mean(1, keepdim=True) * torch.log1p(200 * mass[:, torch.searchsorted(known, self.answer_words)])
        )
