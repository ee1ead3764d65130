"""A sample of right and wrong answers, with what each one leaned on.

A part's weight is how far the model's answer falls, in log-odds, when that part alone is hidden. Unlike attention
weights, this means the same under every fusion, and it is a measured effect.
"""

import base64
import random
from collections.abc import Sequence
from contextlib import closing
from functools import partial
from itertools import zip_longest
from typing import Any

import torch

from livlr.model.architecture import LINGUISTIC, VISUAL
from livlr.model.livlr import Visible
from livlr.pipeline.datasets.records import Question
from livlr.pipeline.job import Job
from livlr.pipeline.report.thumbnails import thumbnails
from livlr.pipeline.training.metrics import is_right
from livlr.pipeline.training.prediction import Predictor, Ranking
from livlr.pipeline.video.decoders import Decoders

EXAMPLES, PICTURES, SENTENCES_SHOWN = 40, 8, 6


def choose_examples(
    job: Job, predictor: Predictor, questions: Sequence[Question], rankings: Sequence[Ranking]
) -> list[dict[str, Any]]:
    """From the test split if there is one, taking turns among right and wrong answers of each type."""
    answered = [index for index, ranking in enumerate(rankings) if ranking]
    pool = [index for index in answered if questions[index].split != "val"] or answered
    kinds: dict[tuple[str | None, bool], list[int]] = {}
    for index in random.Random(0).sample(pool, min(len(pool), 5000)):
        kinds.setdefault((questions[index].type, is_right(questions[index], rankings[index][0][0])), []).append(index)
    chosen = [index for turn in zip_longest(*kinds.values()) for index in turn if index is not None][:EXAMPLES]

    frames = job.config.frames
    count = min(PICTURES, frames.count)
    clips = list({questions[index].clip: None for index in chosen}) if job.config.model.sees else []
    with closing(Decoders(frames.timeout, job.config.extract.decoders)) as decoders:
        draw = partial(thumbnails, shown=count, count=frames.count, folder_fps=frames.folder_fps)
        pictures = {
            clip: own for clip, own in zip(clips, decoders.map(draw, clips), strict=True) if isinstance(own, list)
        }

    examples = []
    for index in chosen:
        question, ranking = questions[index], rankings[index]
        streams, stretches, sentences = weigh_parts(predictor, question, frames.count, count)
        weightiest = sorted(range(len(sentences)), key=lambda place: -sentences[place])[:SENTENCES_SHOWN]
        examples.append(
            {
                "id": question.id,
                "type": question.type,
                "question": question.question,
                "answer": question.answer,
                "correct": None if question.answer is None else is_right(question, ranking[0][0]),
                "ranking": ranking,
                "streams": streams,
                "frames": [
                    {"time": time, "jpeg": base64.b64encode(jpeg).decode(), "weight": weight}
                    for (time, jpeg), weight in zip(pictures.get(question.clip, []), stretches, strict=False)
                ],
                "sentences": [{"text": question.sentences[place], "weight": sentences[place]} for place in weightiest],
                "sentence_count": len(sentences),
            }
        )
    return examples


def weigh_parts(
    predictor: Predictor, question: Question, frames: int, stretches: int
) -> tuple[dict[str, float], list[float], list[float]]:
    """The weight of each stream, of each of some equal stretches of the frames, and of each sentence."""
    shape = predictor.model.shape
    streams = [stream for stream in shape.streams if stream in VISUAL or question.sentences]
    stretches, sentences = stretches * shape.sees, len(question.sentences) * shape.reads
    # One batch of the same question: row 0 sees everything, and every other row lacks one part.
    row = torch.arange(1 + len(streams) + stretches + sentences, device=predictor.compute.device)[:, None] - 1
    stretch_of_frame = torch.arange(frames, device=row.device) * stretches // frames
    nodes = dict.fromkeys(VISUAL, row != len(streams) + stretch_of_frame)
    nodes |= dict.fromkeys(LINGUISTIC, row != len(streams) + stretches + torch.arange(sentences, device=row.device))
    view: Visible = {stream: nodes[stream] & (row != place) for place, stream in enumerate(streams)}
    scores = predictor.score_batch([question] * len(row), view)
    best = scores[0].argmax()
    odds = scores[:, best] - scores.index_fill(1, best, -torch.inf).logsumexp(1)
    falls = (odds[0] - odds[1:]).nan_to_num(0.0).tolist()
    return (
        dict(zip(streams, falls, strict=False)),
        falls[len(streams) : len(streams) + stretches],
        falls[len(streams) + stretches :],
    )
