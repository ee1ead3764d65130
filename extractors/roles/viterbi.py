"""The best valid sequence of BIO tags, for a batch at a time."""

from collections.abc import Sequence

import torch
from torch import Tensor


def best_tags(scores: Tensor, lengths: Tensor, labels: Sequence[str], start: float = 0.0) -> Tensor:
    """Maximise the sum of `scores` [batch, steps, labels], where I-X may only follow B-X or I-X.

    Sums are float32 and begin at `start`; of equal paths the lowest label wins. With those two rules the result is
    AllenNLP's, whose sums begin at 100000 and therefore tie often. Tags past a row's length mean nothing.
    """
    scores, device = scores.float(), scores.device
    index = {label: i for i, label in enumerate(labels)}
    inside = torch.tensor([label.startswith("I-") for label in labels], device=device)
    # An I tag has two predecessors and any other tag has them all, so a step costs O(labels), not O(labels^2).
    pairs = [sorted((i, index.get(f"B-{label[2:]}", i))) for i, label in enumerate(labels)]
    low, high = torch.tensor(pairs, device=device).unbind(1)
    stay = torch.arange(len(labels), device=device)

    path = (start + scores[:, 0]).masked_fill(inside, -torch.inf)
    trail = []
    for step in range(1, scores.shape[1]):
        previous = torch.where(path[:, low] >= path[:, high], low, high).where(inside, path.argmax(1, keepdim=True))
        running = (step < lengths)[:, None]
        path = (path.gather(1, previous) + scores[:, step]).where(running, path)
        trail.append(previous.where(running, stay))
    tags = [path.argmax(1, keepdim=True)]
    for previous in reversed(trail):
        tags.append(previous.gather(1, tags[-1]))
    return torch.cat(tags[::-1], 1)
