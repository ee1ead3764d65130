"""The `evaluate` stage: a prediction for every question that was not trained on, the metrics, and some examples."""

import json
from pathlib import Path

from livlr.model.architecture import LINGUISTIC, VISUAL, Stream
from livlr.pipeline.job import Job
from livlr.pipeline.progress import Progress
from livlr.pipeline.report.examples import choose_examples
from livlr.pipeline.store.files import write_json
from livlr.pipeline.training.batches import Collator
from livlr.pipeline.training.card import Card
from livlr.pipeline.training.metrics import is_right, score
from livlr.pipeline.training.prediction import Predictor, Ranking, load_model


def evaluate(job: Job, model_folder: Path, key: str, progress: Progress) -> None:
    """Leave the result in the store under `key`. The caller holds that key's lock."""
    card, corpus, questions = Card.read(model_folder), job.corpus, job.evaluated
    model, compute = load_model(model_folder, card, job.config.device)
    predictor = Predictor(model, card, Collator(job.features, model.shape, corpus.keys), compute)
    without: dict[str, tuple[Stream, ...]] = {}
    if model.shape.reads and any(question.sentences for question in questions):
        without["without_text"] = LINGUISTIC
    if model.shape.sees:
        without["without_video"] = VISUAL

    readable = [index for index, question in enumerate(questions) if question.clip not in corpus.failures]
    progress.start("evaluate", len(readable), "questions")
    rankings: dict[str, list[Ranking]] = {}
    for name, own in predictor.rank([questions[index] for index in readable], without, progress).items():
        found = dict(zip(readable, own, strict=True))
        rankings[name] = [found.get(index, []) for index in range(len(questions))]
    said = {name: [ranking[0][0] if ranking else None for ranking in own] for name, own in rankings.items()}

    metrics = {}
    for split in ("val", "test"):
        if rows := [index for index, q in enumerate(questions) if q.split == split and q.answer is not None]:
            metrics[split] = score(
                [questions[i] for i in rows], {name: [own[i] for i in rows] for name, own in said.items()}, card, corpus
            )
    examples = choose_examples(job, predictor, questions, rankings[""])

    trained_on = set(card.trained_on)
    with job.features.store.publishing_result("evaluate", key) as folder:
        write_json(folder / "metrics.json", metrics)
        write_json(folder / "examples.json", examples)
        with (folder / "predictions.jsonl").open("w", encoding="utf-8") as file:
            for question, ranking, prediction in zip(questions, rankings[""], said[""], strict=True):
                row = {
                    "id": question.id,
                    "split": question.split,
                    "question": question.question,
                    "answer": question.answer,
                    "prediction": prediction,
                    "correct": None if question.answer is None else is_right(question, prediction),
                    "probability": round(ranking[0][1], 4) if ranking else None,
                    "trained_on_video": corpus.origin(question) in trained_on,
                }
                print(json.dumps(row, ensure_ascii=False), file=file)
