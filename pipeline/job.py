"""A run's inputs, checked and identified before anything is computed, and the keys of its last two stages."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from livlr.extractors.errors import LivlrError
from livlr.pipeline.config.schema import Config
from livlr.pipeline.datasets.corpus import Corpus, build_corpus, read_dataset, refuse_problems
from livlr.pipeline.datasets.records import Question
from livlr.pipeline.datasets.splits import require_splits
from livlr.pipeline.stages.costs import slow_start_notice
from livlr.pipeline.stages.features import Features
from livlr.pipeline.stages.planning import plan_clips
from livlr.pipeline.stages.weights import VERSIONS
from livlr.pipeline.store.keys import key_of, key_of_rows
from livlr.pipeline.video.decoders import Decoders

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Job:
    data: Path
    config: Config
    corpus: Corpus
    features: Features
    _row_keys: dict[tuple[str, int], str] = field(default_factory=dict, init=False)

    @classmethod
    def open(cls, data: Path, config: Config, store: Path, *, trains: bool = True, splits: bool = True) -> "Job":
        dataset = read_dataset(data)
        refuse_problems(dataset.problems)
        if trains:
            require_splits(dataset, config.splits)
        # With nothing in the store, the notice need not wait for the videos' digests or the weights' download.
        is_first = not (store / "objects").exists()
        if is_first and (notice := slow_start_notice(config, len({question.clip for question in dataset.questions}))):
            log.warning(notice)
        with closing(Decoders(config.frames.timeout, config.extract.decoders)) as decoders:
            corpus = build_corpus(dataset, config, decoders, split=splits)
        refuse_problems(dataset.problems)
        if trains and not any(q.split == "train" and q.answer is not None for q in corpus.questions):
            raise LivlrError(
                f"{data} has no question with an answer in the train split. Add videos, or give rows the split train."
            )
        if trains and not corpus.digests and corpus.failures:
            require_videos(corpus, config)
        job = cls(data.absolute(), config, corpus, Features.open(config, store.absolute()))
        if (
            not is_first
            and config.objects.model != "detr"
            and (notice := slow_start_notice(config, plan_clips(job.features, corpus.keys).missing("objects")))
        ):
            log.warning(notice)
        return job

    @property
    def evaluated(self) -> list[Question]:
        """The questions that get a prediction: all but those that are trained on."""
        return [question for question in self.corpus.questions if question.split != "train" or question.answer is None]

    def train_key(self) -> str:
        config = self.config
        settings = config.model_dump(
            mode="json", include={"precision", "model", "train"}, exclude={"train": {"processes"}}
        )
        rows = [self._key_of_part(split) for split in ("train", "val")]
        return key_of(VERSIONS["train"], settings, {stage: self.features.keys[stage] for stage in config.stages}, rows)

    def evaluate_key(self, model: str) -> str:
        """`model` identifies the trained model."""
        questions, corpus = self.evaluated, self.corpus
        labels = key_of_rows((q.id, q.split or "", q.type or "", str(q.clip in corpus.failures)) for q in questions)
        rows = self._key_of_part("evaluated")
        return key_of(VERSIONS["evaluate"], model, rows, labels, corpus.caveat, corpus.type_groups)

    def _key_of_part(self, part: str) -> str:
        """It takes seconds for a large table, so it is remembered until another video fails."""
        if (state := (part, len(self.corpus.failures))) not in self._row_keys:
            questions = self.evaluated if part == "evaluated" else self.corpus.usable(part)
            self._row_keys[state] = key_of_rows(self._rows(questions))
        return self._row_keys[state]

    def _rows(self, questions: Sequence[Question]) -> Iterator[tuple[str, ...]]:
        """All that the model reads of each question."""
        shape, corpus = self.config.model, self.corpus
        sets = {id(question.sentences): question.sentences for question in questions}
        texts = {identity: key_of(sentences) if shape.reads else "" for identity, sentences in sets.items()}
        for q in questions:
            clip = corpus.keys.get(q.clip, "") if shape.sees else ""
            yield corpus.origin(q), clip, texts[id(q.sentences)], q.question, q.answer or "", *q.choices


def require_videos(corpus: Corpus, config: Config) -> None:
    """Stop short of training if too many videos failed."""
    clips = {question.clip for question in corpus.questions}
    failed = len(clips & corpus.failures.keys())
    trainable = any(question.split == "train" and question.answer is not None for question in corpus.questions)
    if failed > config.frames.max_failed * len(clips) or (trainable and not corpus.usable("train")):
        examples = "".join(f"\n  {failure['video']}: {failure['reason']}" for failure in corpus.failed_videos()[:5])
        raise LivlrError(
            f"{failed:,} of {len(clips):,} videos cannot be read, which is too many to train on the rest. "
            "What was computed is kept."
            f"{examples}\nThe first was looked for at {next(iter(corpus.failures)).path}. "
            "`livlr check` lists them all. Mend them, "
            f"raise frames.max_failed (it is {config.frames.max_failed:g}), or use the text alone with --set "
            "model.streams=sentence,role."
        )
