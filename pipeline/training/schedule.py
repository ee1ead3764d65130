"""The batch size, epochs and learning rate that "auto" fits to a dataset."""

import math
from dataclasses import dataclass

from livlr.pipeline.config.schema import Config

TARGET_STEPS = 1000
FEWEST_EPOCHS, MOST_EPOCHS = 8, 40


@dataclass(frozen=True)
class Schedule:
    epochs: int
    batch_size: int
    questions_per_video: int
    drop_streams: float
    cosine: bool

    @classmethod
    def fit(cls, config: Config, questions: int) -> "Schedule":
        settings = config.train
        size = settings.batch_size
        if size == "auto":
            size = min(256, max(16, 2 ** int(math.log2(max(1, questions / 48)))))
        epochs = settings.epochs
        if epochs == "auto":
            epochs = min(MOST_EPOCHS, max(FEWEST_EPOCHS, round(TARGET_STEPS * size / questions)))
        per_video = max(1, size // 32) if settings.questions_per_video == "auto" else settings.questions_per_video
        drop = (
            (0.15 if config.model.variant == "plus" else 0.0)
            if settings.drop_streams == "auto"
            else settings.drop_streams
        )
        return cls(epochs, size, per_video, drop, settings.schedule == "cosine")

    def rate(self, epoch: int, step: int, steps: int) -> float:
        """The share of the highest learning rate at a step of an epoch that has `steps`, both counted from 0."""
        if not self.cosine:
            return 0.1 ** sum(epoch >= self.epochs * drop for drop in (3 / 4, 7 / 8))
        done = (epoch + (step + 0.5) / steps) / self.epochs
        return min(1, done / 0.05) * (1 + math.cos(math.pi * done)) / 2
