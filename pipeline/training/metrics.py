"""Scores that count every question, each beside what it must beat."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from livlr.pipeline.datasets.corpus import Corpus
from livlr.pipeline.datasets.records import Question, answer_key
from livlr.pipeline.training.card import Card

RESAMPLES = 2000


def is_right(question: Question, prediction: str | None) -> bool:
    return (
        prediction is not None and question.answer is not None and answer_key(prediction) == answer_key(question.answer)
    )


def interval(right: NDArray[np.bool_], videos: Sequence[str]) -> tuple[float, float]:
    """A 95% interval from resampling whole videos, since questions about one video succeed and fail together."""
    _, video = np.unique(videos, return_inverse=True)
    kinds, counts = np.unique(np.stack([np.bincount(video, right), np.bincount(video)], 1), axis=0, return_counts=True)
    total, accuracy = counts.sum(), right.mean()
    if np.ptp(kinds[:, 0] / kinds[:, 1]) == 0:  # every resample would be the same, so use Wilson's interval over videos
        z2 = 1.96**2 / total
        reach = np.sqrt(z2 * accuracy * (1 - accuracy) + z2**2 / 4)
        low, high = ((accuracy + z2 / 2 + sign * reach) / (1 + z2) for sign in (-1, 1))
    else:  # videos with the same tally are interchangeable, so a resample is one multinomial draw
        sums = np.random.default_rng(0).multinomial(total, counts / total, RESAMPLES) @ kinds
        low, high = np.quantile(sums[:, 0] / sums[:, 1], [0.025, 0.975])
    return float(np.clip(low, 0, accuracy)), float(np.clip(high, accuracy, 1))


def score(
    questions: Sequence[Question], predictions: Mapping[str, Sequence[str | None]], card: Card, corpus: Corpus
) -> dict[str, Any]:
    """One split's metrics. `predictions` has the model's answers under "", and under each way of hiding its inputs."""
    right = {name: np.array(list(map(is_right, questions, own))) for name, own in predictions.items()}
    full = right.pop("")
    known = np.array([card.target(question) is not None for question in questions])
    trained_on = set(card.trained_on)
    origins = [corpus.origin(question) for question in questions]
    seen = np.array([origin in trained_on for origin in origins])

    by_type: dict[str, list[int]] = {}
    for index, question in enumerate(questions):
        if question.type is not None:
            by_type.setdefault(question.type, []).append(index)
    by_type = dict(sorted(by_type.items(), key=lambda item: -len(item[1])))
    by_type |= {
        name: rows
        for name, parts in corpus.type_groups.items()
        if (rows := [i for part in parts for i in by_type.get(part, [])])
    }
    wrong = Counter(
        (q.answer, said) for q, said, good in zip(questions, predictions[""], full, strict=True) if said and not good
    )
    return {
        "questions": len(questions),
        "videos": len(set(origins)),
        "accuracy": float(full.mean()),
        "interval": interval(full, origins),
        "in_vocabulary_questions": int(known.sum()),
        "in_vocabulary_accuracy": float(full[known].mean()) if known.any() else 0.0,
        "commonest_answer_accuracy": float(np.mean([is_right(q, card.commonest_answer(q)) for q in questions])),
        **{f"accuracy_{name}": float(own.mean()) for name, own in right.items()},
        "by_type": {name: float(full[rows].mean()) for name, rows in by_type.items()},
        "questions_by_type": {name: len(rows) for name, rows in by_type.items()},
        "questions_on_failed_videos": sum(question.clip in corpus.failures for question in questions),
        "questions_on_training_videos": int(seen.sum()),
        "accuracy_on_new_videos": float(full[~seen].mean()) if not seen.all() else None,
        "confusions": [
            {"answer": answer, "prediction": said, "count": count} for (answer, said), count in wrong.most_common(10)
        ],
        "caveat": corpus.caveat if card.config.model.reads else "",
    }
