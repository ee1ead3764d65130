"""Batches on the device, ready when the model is."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import torch

from livlr.extractors.compute import Compute
from livlr.model.inputs import Questions, Videos
from livlr.pipeline.datasets.records import Question
from livlr.pipeline.training.batches import Collator


def load_batches(
    collate: Collator, batches: Sequence[Sequence[Question]], compute: Compute
) -> Iterator[tuple[Videos, Questions]]:
    """While a GPU works on one batch, a thread reads the next into pinned memory.

    A CPU has no core to spare for that.
    """
    if not compute.on_gpu:
        yield from map(collate, batches)
        return

    def pinned(batch: Sequence[Question]) -> tuple[Videos, Questions]:
        with torch.cuda.device(compute.device):
            videos, questions = collate(batch)
            return videos.pin_memory(), questions.pin_memory()

    with ThreadPoolExecutor(1) as thread:
        ahead = [thread.submit(pinned, batch) for batch in batches[:2]]
        for index in range(len(batches)):
            videos, questions = ahead.pop(0).result()
            ahead += [thread.submit(pinned, batch) for batch in batches[index + 2 : index + 3]]
            yield videos.to(compute.device), questions.to(compute.device)
