"""summary.json, and a split's score in words."""

from typing import Any

from pydantic import BaseModel

from livlr.pipeline.stages.extraction import Outcome


class StageCounts(BaseModel):
    """In items: clips, texts, or 1 for `train` and `evaluate`."""

    computed: int = 0
    cached: int = 0
    failed: int = 0
    seconds: float = 0.0


class Summary(BaseModel):
    stages: dict[str, StageCounts] = {}
    failures: list[dict[str, str]] = []
    parameters: int = 0
    metrics: dict[str, dict[str, Any]] = {}
    data: str
    store: str

    def stage(self, name: str) -> StageCounts:
        return self.stages.setdefault(name, StageCounts())

    def add(self, outcome: Outcome) -> None:
        for name in [*outcome.computed, *outcome.cached.keys() - outcome.computed.keys()]:
            counts = self.stage(name)
            counts.computed += outcome.computed[name]
            counts.cached += outcome.cached[name]
            counts.seconds = round(counts.seconds + outcome.seconds[name], 2)


def accuracy_in_words(metrics: dict[str, Any]) -> str:
    low, high = metrics["interval"]
    return f"{metrics['accuracy']:.1%} on {metrics['questions']:,} questions (95% interval {low:.1%} to {high:.1%})"


def comparisons(metrics: dict[str, Any]) -> dict[str, float]:
    """A split's accuracy, and what it should be read against."""
    rows = {
        "The model": metrics["accuracy"],
        "With the text removed": metrics.get("accuracy_without_text"),
        "With the video removed": metrics.get("accuracy_without_video"),
        "Always the commonest answer": metrics["commonest_answer_accuracy"],
    }
    return {label: value for label, value in rows.items() if value is not None}


def notes(metrics: dict[str, Any]) -> list[str]:
    """What must be said wherever a split's accuracy is shown."""
    total, known = metrics["questions"], metrics["in_vocabulary_questions"]
    said = [f"Scored {metrics['caveat']}."] if metrics["caveat"] else []
    said.append(
        f"In-vocabulary accuracy is {metrics['in_vocabulary_accuracy']:.1%}, on the {known:,} of {total:,} "
        "questions whose answer the model can give."
    )
    if failed := metrics["questions_on_failed_videos"]:
        said.append(f"Questions whose video could not be read count as wrong: {failed:,} of them.")
    if seen := metrics["questions_on_training_videos"]:
        rest = metrics["accuracy_on_new_videos"]
        said.append(
            f"Questions about videos that the model trained on: {seen:,}."
            + ("" if rest is None else f" On the others it scores {rest:.1%}.")
        )
    return said
