"""What `plus` adds for multiple choice: each choice's tokens compared with the text, the question and its rivals.

It works on BERT's own features and has few weights, so it learns from a thousand questions where the rest overfits.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from livlr.model.architecture import Architecture, Sizes
from livlr.model.inputs import Questions, Sentences, Texts
from livlr.model.layers import masked_mean, normalise

BUCKETS = 1 << 16
TOKEN_FEATURES, CHOICE_FEATURES = 12, 3
EVIDENCE_GAIN, PRIOR_GAIN = 20, 5
"""These few weights start at zero and must grow large, under a learning rate that suits the rest."""
HEAD_WITHHELD, BLIND_HEAD_SAY = 0.5, 0.2
"""The model's own head would learn the answers by heart first, so training often leaves it out. It is damped as well,
unless it has pixels to read, which nothing here does."""


class Tokens(NamedTuple):
    directions: Tensor  # [B, n, 768], of length 1
    words: Tensor  # [B, n]

    def against(self, others: "Tokens", allowed: Tensor) -> tuple[Tensor, Tensor]:
        """Whether each token's word is among the others [B, n], and its likeness to each of them [B, n, m]."""
        same = (self.words[..., None] == others.words[:, None]) & (self.words[..., None] != 0) & allowed
        likeness = (self.directions @ others.directions.mT).relu() * allowed
        return same.any(-1).to(likeness), likeness


class Agreement(nn.Module):
    """A product of all that is known with what sets each choice apart. Layers on their concatenation find it slowly."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.expected = nn.Linear(inputs, width, bias=False)

    def forward(self, known: Tensor, choices: Tensor, mask: Tensor) -> Tensor:
        """From [B, inputs] and [B, C, d] to [B, C]."""
        apart = functional.normalize(choices - masked_mean(choices, mask)[:, None], dim=-1, eps=1e-3)
        return (apart @ self.expected(known)[..., None]).squeeze(-1)


class Comparison(nn.Module):
    centre: Tensor
    rarity: Tensor

    def __init__(self, shape: Architecture, sizes: Sizes) -> None:
        super().__init__()
        self.head_say = 1.0 if shape.sees else BLIND_HEAD_SAY
        self.register_buffer("centre", torch.zeros(sizes.tokens))
        self.register_buffer("rarity", torch.ones(BUCKETS))
        self.evidence = nn.Linear(2 * TOKEN_FEATURES + CHOICE_FEATURES, 1, bias=False)
        self.prior = nn.Linear(sizes.tokens, 1, bias=False)
        nn.init.zeros_(self.evidence.weight)
        nn.init.zeros_(self.prior.weight)

    def fit(self, sample: Texts) -> None:
        """Take from some training texts what all tokens have in common, and how rare each word is (0 to 1)."""
        self.centre.copy_(normalise(sample.tokens).mean(0))
        counts = torch.bincount(sample.words % BUCKETS, minlength=BUCKETS)
        self.rarity.copy_(1 - counts.log1p() / counts.max().log1p())

    def forward(
        self, head: Tensor, questions: Questions, sentences: Sentences | None, visible: Tensor | None
    ) -> Tensor:
        """The choices' scores [B, C], from the head's own and the sentences that are `visible` [B, M]."""
        texts, real = questions.texts, questions.choice_mask
        assert questions.choices is not None and real is not None
        mask = texts.mask[questions.choices] & real[..., None]  # [B, C, T]
        choices = self._tokens(texts, texts.index[questions.choices].flatten(1))
        question = self._tokens(texts, texts.index[questions.text])
        owner = torch.arange(mask.shape[1], device=mask.device)[:, None].expand(mask.shape[1:]).flatten()
        text, text_mask = question, torch.zeros_like(question.words, dtype=torch.bool)
        if sentences is not None and visible is not None:
            group = questions.sentence_set.group
            text = self._tokens(sentences.texts, sentences.tokens[group])
            text_mask = sentences.token_mask[group] & visible.gather(1, sentences.token_owner[group])

        in_text, like_text = choices.against(text, text_mask[:, None])
        in_question, like_question = choices.against(question, texts.mask[questions.text][:, None])
        in_rival, like_rival = choices.against(choices, mask.flatten(1)[:, None] & (owner[:, None] != owner))
        near_text, near_question, near_rival = like_text.amax(-1), like_question.amax(-1), like_rival.amax(-1)
        rarity = self.rarity[choices.words % BUCKETS] * (choices.words != 0)
        only_in_text = in_text * (1 - in_question) * (1 - in_rival)
        features = [in_text, near_text, in_question, near_question, in_rival, near_rival]
        features += [rarity, in_text * rarity, near_text * rarity, only_in_text, only_in_text * rarity]
        features += [(near_text - near_question.maximum(near_rival)).relu()]
        by_token = torch.stack(features, -1).unflatten(1, mask.shape[1:]) * mask[..., None]

        # The other way round: how much nearer each token of the text is to this choice than to any other.
        nearest = (like_text.unflatten(1, mask.shape[1:]) * mask[..., None]).amax(2)  # [B, C, L]
        lead = (nearest - nearest.topk(2, 1).values[:, 1:]).relu()
        whole = [10 * lead.sum(-1) / text_mask.sum(-1, keepdim=True).clamp(min=1), lead.amax(-1), mask.sum(-1).log1p()]

        evidence = self.evidence(torch.cat([masked_mean(by_token, mask), by_token.amax(2), torch.stack(whole, -1)], -1))
        prior = self.prior(masked_mean(choices.directions.unflatten(1, mask.shape[1:]), mask))
        say = self.head_say * (torch.rand_like(head[:, :1]) >= HEAD_WITHHELD if self.training else 1)
        return say * head + (EVIDENCE_GAIN * evidence.float() + PRIOR_GAIN * prior.float()).squeeze(-1)

    def _tokens(self, texts: Texts, index: Tensor) -> Tokens:
        features = normalise(texts.tokens)
        return Tokens(functional.normalize(features - self.centre.to(features), dim=-1)[index], texts.words[index])
