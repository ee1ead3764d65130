"""Training and evaluation at MSRVTT-QA's shapes, from shards on disk."""

import random
from pathlib import Path

import torch
from generated import Work, msrvtt_job, write_msrvtt_shapes

from livlr.extractors.compute import Compute
from livlr.pipeline.training.loading import load_batches
from livlr.pipeline.training.prediction import Predictor
from livlr.pipeline.training.sampling import training_batches
from livlr.pipeline.training.team import Team
from livlr.pipeline.training.trainer import Trainer

VIDEOS, STEPS, EVALUATED_VIDEOS = (1024, 64, 512) if torch.cuda.is_available() else (320, 2, 20)
PLAIN_BATCH, PLAIN_STEPS = (256, 4) if torch.cuda.is_available() else (32, 1)
"""A CPU is slower with a larger batch, which also takes many gigabytes."""


def prepare(folder: Path) -> None:
    write_msrvtt_shapes(folder, VIDEOS + 1)


def _trainer(folder: Path, precision: str, *overrides: str) -> Trainer:
    return Trainer(msrvtt_job(folder, *overrides), Team(Compute.choose("auto", precision)))


def _one_for_each_video(trainer: Trainer) -> list[list]:
    questions = list({question.clip: question for question in trainer.training}.values())
    return [questions[start : start + PLAIN_BATCH] for start in range(0, PLAIN_BATCH * PLAIN_STEPS, PLAIN_BATCH)]


def train_plainly(folder: Path, precision: str) -> Work:
    trainer = _trainer(folder, precision)
    batches, device = _one_for_each_video(trainer), trainer.compute.device

    def work() -> int:
        for batch in batches:
            trainer.step(batch, tuple(part.to(device) for part in trainer.collate(batch)), len(batch))
        return sum(map(len, batches))

    return work


def _train(trainer: Trainer) -> Work:
    schedule = trainer.schedule
    epoch = training_batches(trainer.training, schedule.batch_size, schedule.questions_per_video, random.Random(0))
    batches = [[trainer.training[index] for index in batch] for batch in epoch[:STEPS]]
    trainer.keep_features()

    def work() -> int:
        for batch, inputs in zip(batches, load_batches(trainer.collate, batches, trainer.compute), strict=True):
            trainer.step(batch, inputs, len(batch))
        return sum(map(len, batches))

    return work


def train_paper(folder: Path, precision: str) -> Work:
    return _train(_trainer(folder, precision))


def train_plus(folder: Path, precision: str) -> Work:
    return _train(_trainer(folder, precision, "model.variant=plus", "model.heads=4"))


def evaluate_plainly(folder: Path, precision: str) -> Work:
    trainer = _trainer(folder, precision)
    batches, model = _one_for_each_video(trainer), trainer.model.eval()

    @torch.no_grad()
    def work() -> int:
        inputs = ([part.to(trainer.compute.device) for part in trainer.collate(batch)] for batch in batches)
        return sum(len(model(*own).argmax(1).tolist()) for own in inputs)

    return work


def evaluate(folder: Path, precision: str) -> Work:
    trainer = _trainer(folder, precision)
    predictor = Predictor(trainer.model, trainer.card, trainer.collate, trainer.compute)
    return lambda: len(predictor.rank(trainer.training[: 24 * EVALUATED_VIDEOS])[""])
