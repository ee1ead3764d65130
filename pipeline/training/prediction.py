"""A trained model's answers."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from livlr.extractors.compute import Compute
from livlr.extractors.errors import LivlrError
from livlr.extractors.pretrained import load_strictly, read_state
from livlr.model.architecture import Stream
from livlr.model.inputs import Questions
from livlr.model.livlr import Encoded, LiVLR, Visible
from livlr.pipeline.datasets.records import Question, answer_key
from livlr.pipeline.progress import Progress
from livlr.pipeline.training.batches import Collator
from livlr.pipeline.training.card import WEIGHTS, Card
from livlr.pipeline.training.loading import load_batches
from livlr.pipeline.training.sampling import evaluation_batches

log = logging.getLogger(__name__)
ALTERNATIVES = 5
Ranking = list[tuple[str, float]]
"""The likeliest answers with their probabilities, best first. Empty if the model has no way to answer."""


def load_model(folder: Path, card: Card, device: str) -> tuple[LiVLR, Compute]:
    """In float32 whatever it was trained in, so that an answer does not depend on the device or the batch."""
    compute = Compute.choose(device, "float32")
    with torch.device("meta"):
        model = LiVLR(card.config.model, card.sizes)
    load_strictly(model, read_state(folder / WEIGHTS), folder / WEIGHTS)
    return model.to(compute.device), compute


@dataclass
class Predictor:
    model: LiVLR
    card: Card
    collate: Collator
    compute: Compute

    def can_answer(self, question: Question) -> bool:
        """An open-ended model takes choices too, if it knows any of them."""
        if not question.choices:
            return bool(self.card.answers)
        return self.card.sizes.choices or any(answer_key(text) in self.card.answer_index for text in question.choices)

    def rank(
        self,
        questions: Sequence[Question],
        without: Mapping[str, Sequence[Stream]] | None = None,
        progress: Progress | None = None,
    ) -> dict[str, list[Ranking]]:
        """Each question's ranking: under "" with all streams, and under each name of `without` with those hidden."""
        nothing = torch.zeros(1, 1, dtype=torch.bool, device=self.compute.device)
        views: dict[str, Visible] = {"": {}} | {
            name: dict.fromkeys(own, nothing) for name, own in (without or {}).items()
        }
        rankings: dict[str, list[Ranking]] = {name: [[] for _ in questions] for name in views}
        for batch, scores in self.scores(questions, list(views.values())):
            for name, own in zip(views, scores, strict=True):
                best = own.softmax(1).topk(min(ALTERNATIVES, own.shape[1]))
                for index, places, chances in zip(batch, best.indices.tolist(), best.values.tolist(), strict=True):
                    names = questions[index].choices or self.card.answers
                    rankings[name][index] = [
                        (names[i], chance) for i, chance in zip(places, chances, strict=True) if i < len(names)
                    ]
            (progress or Progress()).advance("evaluate", len(batch))
        return rankings

    def scores(
        self, questions: Sequence[Question], views: Sequence[Visible] = ({},)
    ) -> Iterator[tuple[list[int], list[Tensor]]]:
        """Batches of the questions that it can answer, as indices, with their scores under each view."""
        able = [index for index, question in enumerate(questions) if self.can_answer(question)]
        pending = [
            [able[place] for place in batch] for batch in evaluation_batches([questions[index] for index in able])
        ]
        self.model.eval()
        while pending:
            done = 0
            try:
                for videos, asked in load_batches(
                    self.collate, [[questions[i] for i in batch] for batch in pending], self.compute
                ):
                    with torch.no_grad(), self.compute.autocast():
                        encoded, own = self.model.encode(videos), [questions[i] for i in pending[done]]
                        scores = [self._answer(encoded, asked, own, view) for view in views]
                    yield pending[done], scores
                    done += 1
                return
            except torch.OutOfMemoryError as error:
                if len(pending[done]) == 1:
                    raise LivlrError(
                        "The GPU has too little free memory for even one question. Free some, or use --set device=cpu."
                    ) from error
            log.warning("Out of GPU memory: going on with batches of half the size.")
            pending = [
                half
                for batch in pending[done:]
                for half in (batch[: len(batch) // 2], batch[len(batch) // 2 :])
                if half
            ]

    @torch.no_grad()
    def score_batch(self, questions: list[Question], view: Visible) -> Tensor:
        """The scores of questions of one kind, as one batch, so that `view` may have a row for each."""
        videos, asked = next(load_batches(self.collate, [questions], self.compute))
        return self._answer(self.model.encode(videos), asked, questions, view)

    def _answer(self, encoded: Encoded, asked: Questions, questions: list[Question], view: Visible) -> Tensor:
        if asked.choice_mask is None or self.card.sizes.choices:
            return self.model.answer(encoded, asked, view)
        scores = self.model.answer(encoded, replace(asked, choices=None, choice_mask=None), view)
        places = [
            [self.card.answer_index.get(answer_key(text), -1) for text in question.choices] for question in questions
        ]
        index = pad_sequence(list(map(torch.tensor, places)), batch_first=True, padding_value=-1).to(scores.device)
        return scores.gather(1, index.clamp(min=0)).masked_fill(index < 0, -torch.inf)
