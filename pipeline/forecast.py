"""What a run would compute, and why: `--dry-run`."""

from typing import Any

from livlr.pipeline.finished import model_key
from livlr.pipeline.job import Job
from livlr.pipeline.stages.planning import VISUAL_STAGES, Plan, plan_clips, plan_texts
from livlr.pipeline.store.upkeep import entries, settings_of

Row = tuple[str, int, int, str]
"""A stage, its items that are cached, those to compute, and why."""


def forecast(job: Job, *, trains: bool) -> tuple[list[Row], int]:
    """Each stage's row, and the bytes that the features will add to the store."""
    features, corpus, store = job.features, job.corpus, job.features.store
    clips = plan_clips(features, corpus.keys)
    texts = plan_texts(features, corpus.questions, features.phrases(corpus.keys.values()))
    rows: list[Row] = []
    for stage in features.keys:
        plan: Plan[Any] = clips if stage in VISUAL_STAGES else texts
        reasons = [_why(job, stage)] if plan.missing(stage) else []
        if stage == "tokens" and clips.missing("objects"):
            reasons.append("and the names of any new objects")
        rows.append((stage, plan.held(stage), plan.missing(stage), "; ".join(reasons)))
    if trains:
        trained = store.has_result("train", job.train_key())
        evaluated = trained and store.has_result(
            "evaluate", job.evaluate_key(model_key(store.folder("train", job.train_key())))
        )
        rows.append(
            (
                "train",
                int(trained),
                int(not trained),
                "" if trained else "no model for these rows, features and settings",
            )
        )
        rows.append(
            (
                "evaluate",
                int(evaluated),
                int(not evaluated),
                "" if evaluated else "the rows changed" if trained else "a new model",
            )
        )
    return rows, clips.bytes_needed + texts.bytes_needed


def _why(job: Job, stage: str) -> str:
    features = job.features
    if features.store.folder(stage, features.keys[stage]).exists():
        return f"new or changed {'videos' if stage in VISUAL_STAGES else 'texts'}"
    others = [settings_of(entry) for entry in entries(features.store) if entry.stage == stage]
    changes = [
        [name for name, value in features.settings[stage].items() if other.get(name) != value]
        for other in others
        if other
    ]
    fewest = min(changes, key=len, default=None)
    return f"not as in the store: {', '.join(fewest)}" if fewest else "not in the store yet"
