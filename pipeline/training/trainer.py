"""The training loop. Each epoch has its own seed and ends in a checkpoint, so a resumed run equals an unbroken one."""

import logging
import math
import random
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from safetensors.torch import save
from torch import Tensor

from livlr.extractors.errors import LivlrError
from livlr.extractors.words import Text
from livlr.model.architecture import LINGUISTIC, VISUAL, Sizes
from livlr.model.inputs import Questions, Videos
from livlr.model.livlr import LiVLR, Visible, question_losses
from livlr.pipeline.datasets.records import Question
from livlr.pipeline.job import Job
from livlr.pipeline.progress import Progress
from livlr.pipeline.stages.items import word_id
from livlr.pipeline.store.files import write_text
from livlr.pipeline.training.batches import Collator
from livlr.pipeline.training.card import CARD, WEIGHTS, Card, Epoch, answer_statistics
from livlr.pipeline.training.checkpoint import Checkpoint
from livlr.pipeline.training.loading import load_batches
from livlr.pipeline.training.prediction import Predictor
from livlr.pipeline.training.sampling import share, training_batches
from livlr.pipeline.training.schedule import Schedule
from livlr.pipeline.training.team import Team

log = logging.getLogger(__name__)
STATISTICS_FRAMES, STATISTICS_QUESTIONS = 1024, 2048
RESIDENT_SHARE = 0.6
"""Of a GPU's free memory, what features may take."""
CHECK_EVERY = 50
"""Steps between looks at the loss, each of which waits for the device."""


class Trainer:
    def __init__(self, job: Job, team: Team) -> None:
        self.job, self.team, self.compute = job, team, team.compute
        config, training = job.config, job.corpus.usable("train")
        self.collate = Collator(job.features, config.model, job.corpus.keys)
        self.card = _new_card(job, training)
        self.training = [question for question in training if self.card.target(question) is not None]
        self.validation = job.corpus.usable("val")
        self.schedule = Schedule.fit(config, len(self.training))
        self.parts = 1
        """How many pieces a batch is cut into to fit the GPU. Their gradients add up, so the batch stays the same."""

        torch.manual_seed(config.train.seed)
        self.model = LiVLR(config.model, self.card.sizes)
        self._prepare_model()
        self.parameters = list(self.model.to(self.compute.device).parameters())
        # Every process has every gradient, whatever its share of a batch held.
        for parameter in self.parameters:
            parameter.grad = torch.zeros_like(parameter)
        self.card.parameters = sum(parameter.numel() for parameter in self.parameters)

        matrices = [p for name, p in self.model.named_parameters() if "weight" in name and p.dim() > 1]
        others = [p for p in self.parameters if all(p is not matrix for matrix in matrices)]
        groups = [
            {"params": matrices, "weight_decay": config.train.weight_decay},
            {"params": others, "weight_decay": 0.0},
        ]
        self.optimizer = torch.optim.AdamW(groups, fused=True)
        self.scaler = torch.GradScaler(self.compute.device.type, enabled=self.compute.dtype == torch.float16)

    def _prepare_model(self) -> None:
        def some(questions: list[Question], count: int) -> list[Question]:
            return random.Random(0).sample(questions, min(len(questions), max(1, count)))

        clips = list({question.clip: question._replace(choices=()) for question in self.training}.values())
        videos, _ = self.collate(some(clips, STATISTICS_FRAMES // self.job.config.frames.count))
        asked = some(self.training, STATISTICS_QUESTIONS)
        texts, _ = self.collate.texts(text for question in asked for text in (question.question, *question.choices))
        last_words = [[0, *filter(None, map(word_id, Text.of(answer).words))][-1] for answer in self.card.answers]
        self.model.prepare(videos, texts, torch.tensor(last_words))

    def keep_features(self) -> None:
        """Hold what fits on a GPU. A CPU has the page cache for that."""
        if self.compute.on_gpu:
            room = RESIDENT_SHARE * torch.cuda.mem_get_info(self.compute.device)[0]
            self.collate.keep(self.training + self.validation, self.compute.device, room)

    def fit(
        self, checkpoint: Checkpoint, progress: Progress, on_epoch: Callable[[list[Epoch]], None]
    ) -> dict[str, Tensor]:
        """Train to the end, and return the weights of the best epoch on validation (without any, of the last)."""
        history, best = checkpoint.restore(self.model, self.optimizer, self.scaler)
        self.keep_features()
        progress.start("train", (self.schedule.epochs - len(history)) * len(self.training), "questions")
        for number in range(len(history), self.schedule.epochs):
            started = time.monotonic()
            loss = self._epoch(number, progress)
            accuracy, val_loss = self.validate() if self.validation else (None, None)
            history.append(
                Epoch(
                    epoch=number + 1,
                    loss=loss,
                    val_accuracy=accuracy,
                    val_loss=val_loss,
                    seconds=time.monotonic() - started,
                )
            )
            if _best(history) is history[-1]:
                best = {name: tensor.to("cpu", copy=True) for name, tensor in self.model.state_dict().items()}
            if self.team.rank == 0:
                checkpoint.save(self.model, self.optimizer, self.scaler, history, best)
                on_epoch(history)
            progress.advance(
                "train",
                0,
                f"epoch {number + 1}, loss {loss:.3f}" + ("" if accuracy is None else f", val {accuracy:.1%}"),
            )
        self.card.history, self.card.best_epoch = history, _best(history).epoch
        return best

    def save(self, weights: dict[str, Tensor], folder: Path) -> None:
        (folder / WEIGHTS).write_bytes(save(weights))
        write_text(folder / CARD, self.card.model_dump_json(indent=1))

    def _epoch(self, number: int, progress: Progress) -> float:
        settings, schedule, team = self.job.config.train, self.schedule, self.team
        rng = random.Random(f"{settings.seed} {number}")
        torch.manual_seed(rng.getrandbits(48) + team.rank)
        batches = training_batches(self.training, schedule.batch_size, schedule.questions_per_video, rng)
        shares = [[self.training[index] for index in share(batch, team.rank, team.size)] for batch in batches]
        loaded = load_batches(self.collate, list(filter(None, shares)), self.compute)
        self.model.train()
        total = torch.zeros((), device=self.compute.device)
        for step, (batch, own) in enumerate(zip(batches, shares, strict=True)):
            for group in self.optimizer.param_groups:
                group["lr"] = settings.learning_rate * schedule.rate(number, step, len(batches))
            total += self.step(own, next(loaded) if own else None, len(batch))
            is_look = step % CHECK_EVERY == 0 or step == len(batches) - 1
            if is_look and not math.isfinite(summed := team.total(total).item()):
                raise LivlrError(
                    f"The loss became {summed} by step {step + 1} of epoch {number + 1}, on {self.compute}. "
                    f"Lower train.learning_rate (it is {settings.learning_rate:g}), or use --set precision=float32."
                )
            progress.advance("train", len(batch))
        return summed / len(self.training)

    def step(self, questions: list[Question], inputs: tuple[Videos, Questions] | None, batch_size: int) -> Tensor:
        """One update, from this process's share of a batch. Returns the share's summed loss."""
        loss = self.gradients(questions, inputs, batch_size)
        self.scaler.unscale_(self.optimizer)
        torch.nn.utils.clip_grad_norm_(self.parameters, self.job.config.train.gradient_norm, foreach=True)
        self.scaler.step(self.optimizer)
        self.scaler.update()
        return loss

    def gradients(self, questions: list[Question], inputs: tuple[Videos, Questions] | None, batch_size: int) -> Tensor:
        while True:
            self.optimizer.zero_grad(set_to_none=False)
            pieces = [piece for part in range(self.parts) if (piece := share(questions, part, self.parts))]
            loaded = [inputs] if inputs and self.parts == 1 else load_batches(self.collate, pieces, self.compute)
            loss = torch.zeros((), device=self.compute.device)
            self.scaler.scale(loss)  # a process whose share is empty must start its scaler too
            try:
                for piece, (videos, asked) in zip(pieces, loaded, strict=True):
                    loss += self._backward(piece, videos, asked, batch_size)
                self.team.sum_gradients(self.parameters)
                return loss
            except torch.OutOfMemoryError as error:
                if self.parts >= len(questions):
                    raise LivlrError(
                        "The GPU has too little free memory to train on even one question. "
                        "Free some, or lower frames.count."
                    ) from error
            self.parts *= 2
            log.warning("Out of GPU memory: going on with each batch in %d pieces.", self.parts)

    def _backward(self, questions: list[Question], videos: Videos, asked: Questions, batch_size: int) -> Tensor:
        with self.compute.autocast():
            scores = self.model(videos, asked, self._random_view(questions))
        target = torch.tensor([self.card.target(question) for question in questions]).to(
            scores.device, non_blocking=True
        )
        loss = question_losses(scores, target, choices=asked.choices is not None).sum()
        self.scaler.scale(loss / batch_size).backward()
        return loss.detach()

    def _random_view(self, questions: list[Question]) -> Visible:
        """Hide the text of some questions and the video of others, so that one model serves with either alone."""
        chance, shape = self.schedule.drop_streams, self.model.shape
        if not chance or not shape.reads:
            return {}
        draw = torch.rand(len(questions), 1)
        has_text = torch.tensor([[bool(question.sentences)] for question in questions])
        read, see = (
            shown.to(self.compute.device, non_blocking=True)
            for shown in (draw >= chance, (draw < 1 - chance) | ~has_text)
        )
        return dict.fromkeys(LINGUISTIC, read) | dict.fromkeys(VISUAL, see)

    def validate(self) -> tuple[float, float]:
        """Accuracy over all the validation questions, and the mean loss of those whose answer the model could give."""
        own = share(self.validation, self.team.rank, self.team.size)
        right, scored, loss = 0, 0, 0.0
        for batch, (scores,) in Predictor(self.model, self.card, self.collate, self.compute).scores(own):
            targets = [self.card.target(own[index]) for index in batch]
            target = torch.tensor([-1 if place is None else place for place in targets], device=scores.device)
            losses = question_losses(scores, target.clamp(min=0), choices=bool(own[batch[0]].choices))
            known = (target >= 0) & losses.isfinite()
            right += int((scores.argmax(1) == target).sum())
            scored += int(known.sum())
            loss += float(losses[known].sum())
        totals = [sum(column) for column in zip(*self.team.gather([(right, len(own), loss, scored)]), strict=True)]
        return totals[0] / totals[1], totals[2] / max(1, totals[3])


def _best(history: Sequence[Epoch]) -> Epoch:
    """The highest validation accuracy; of equal ones, the latest."""
    return max(history, key=lambda epoch: (epoch.val_accuracy or 0, epoch.epoch))


def _new_card(job: Job, training: list[Question]) -> Card:
    statistics = answer_statistics(training, job.config.train.answers)
    widths = {stage: job.features.shelf(stage).width("features") for stage in job.config.stages if stage != "roles"}
    return Card(
        config=job.config,
        extractors={stage: job.features.settings[stage] for stage in job.config.stages},
        sizes=Sizes(
            answers=len(statistics["answers"]), choices=any(question.choices for question in training), **widths
        ),
        trained_on=sorted({job.corpus.origin(question) for question in training}),
        **statistics,
    )
