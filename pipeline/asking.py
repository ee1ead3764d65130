"""Questions about a raw video, answered by a finished run. No server is started."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from livlr.extractors.errors import LivlrError
from livlr.pipeline.datasets.corpus import refuse_problems
from livlr.pipeline.datasets.own import check_question, time_range
from livlr.pipeline.datasets.records import Cue, Question
from livlr.pipeline.datasets.sentences import choose_sentences, in_range
from livlr.pipeline.datasets.subtitles import read_cues, texts_of
from livlr.pipeline.finished import FinishedRun
from livlr.pipeline.outputs import CAPTIONS
from livlr.pipeline.reading import tidy
from livlr.pipeline.stages.extraction import Extractor
from livlr.pipeline.stages.features import Features
from livlr.pipeline.stages.planning import VISUAL_STAGES, plan_clips, plan_texts
from livlr.pipeline.store.files import read_json
from livlr.pipeline.store.keys import clip_key, video_digests
from livlr.pipeline.store.shards import DamagedShard
from livlr.pipeline.store.shelves import set_aside
from livlr.pipeline.training.batches import Collator
from livlr.pipeline.training.prediction import Predictor, load_model
from livlr.pipeline.video.clips import Clip

Time = float | str | None
"""Seconds, or "mm:ss"."""


@dataclass(frozen=True)
class Alternative:
    answer: str
    probability: float


@dataclass(frozen=True)
class Answer:
    answer: str
    alternatives: list[Alternative]
    """The likeliest answers, `answer` first."""


class Answerer:
    """Keeps the networks loaded between calls, and a video's features in the store, so a second question is quick."""

    def __init__(self, out: Path | str, overrides: Sequence[str] = (), store: Path | str | None = None) -> None:
        self._run = run = FinishedRun.open(Path(out), overrides, Path(store) if store else None)
        self._features = Features.open(run.config, run.store)
        run.check(self._features)
        self._extract = Extractor(self._features)
        model, compute = load_model(run.folder, run.card, run.config.device)
        self._keys: dict[Clip, str] = {}
        self._predictor = Predictor(model, run.card, Collator(self._features, model.shape, self._keys), compute)

    def ask(self, video: Path | str, question: str, **options: Any) -> Answer:
        """One question. The options are those of `ask_all`."""
        return self.ask_all(video, [question], **options)[0]

    def ask_all(
        self,
        video: Path | str,
        questions: Sequence[str],
        *,
        choices: Sequence[str] = (),
        text: Path | str | None = None,
        context: str = "",
        start: Time = None,
        end: Time = None,
    ) -> list[Answer]:
        """`text` is a subtitle or text file. Without it the video has the text that a run would give it."""
        config, clip = self._run.config, _clip(video, start, end)
        if (text and not config.uses_video_text) or (context and not config.uses_context):
            raise LivlrError(
                f"This model was trained without {'text' if text and not config.uses_video_text else 'context'} and "
                "would ignore it. Leave it out."
            )
        asked = [
            Question(str(i), str(video), clip, tidy(own), choices=tuple(map(tidy, choices)), context=tidy(context))
            for i, own in enumerate(questions)
        ]
        for question in asked:
            check_question(question)
            if not self._predictor.can_answer(question):
                raise LivlrError(
                    "This model knows none of those choices. Its answers begin: "
                    f"{', '.join(self._run.card.answers[:10])}."
                    if choices
                    else "This model was trained on multiple-choice questions. Give it two choices or more (--choice)."
                )
        digest = self._identify(clip)
        cues = read_cues(Path(text)) if text else self._own_text(clip, digest) if config.uses_video_text else []
        sentences = choose_sentences(in_range(cues, clip), tidy(context), config.text)
        asked = [question._replace(sentences=sentences) for question in asked]
        while True:
            try:
                self._extract_clip(clip)
                for work in plan_texts(self._features, asked, self._features.phrases([self._keys.get(clip, "")])).work:
                    self._extract(work)
                rankings = self._predictor.rank(asked)[""]
                return [Answer(ranking[0][0], [Alternative(*pair) for pair in ranking]) for ranking in rankings]
            except DamagedShard as error:
                set_aside(error.path)
                self._features.store.refresh()

    def features(self, video: Path | str, start: Time = None, end: Time = None) -> dict[str, dict[str, NDArray[Any]]]:
        """A video's arrays, by stage and name, as docs/store.md lists them.

        They are extracted if the store lacks them.
        """
        clip = _clip(video, start, end)
        self._identify(clip)
        self._extract_clip(clip)
        return {
            stage: self._features.shelf(stage).item(self._keys[clip])
            for stage in VISUAL_STAGES
            if stage in self._features.keys
        }

    def _identify(self, clip: Clip) -> str:
        digest = video_digests([clip])[clip]
        if isinstance(digest, str):
            self._keys[clip] = clip_key(clip, digest, self._run.config.frames.folder_fps)
        elif self._run.config.model.sees:
            raise LivlrError(f"{clip.path} cannot be read: {digest}.")
        return str(digest)

    def _extract_clip(self, clip: Clip) -> None:
        for work in plan_clips(self._features, {clip: self._keys[clip]} if clip in self._keys else {}).work:
            for reason in self._extract(work).failures.values():
                raise LivlrError(f"{clip.path} cannot be read: {reason}.")

    def _own_text(self, clip: Clip, digest: str) -> list[Cue]:
        # A model that read no pixels may know its videos only by the names that the dataset gave them.
        names = [digest] if self._run.config.model.sees else [digest, clip.path.name, clip.path.stem]
        if known := next((self._table_text[name] for name in names if name in self._table_text), None):
            return [Cue(*cue) for cue in known]
        problems: list[str] = []
        cues = texts_of([clip.path], self._extract.decoders, problems).get(clip.path, [])
        refuse_problems(problems)
        return cues

    @cached_property
    def _table_text(self) -> dict[str, list[list[Any]]]:
        path = self._run.folder / CAPTIONS
        return read_json(path) if path.exists() else {}


def _clip(video: Path | str, start: Time, end: Time) -> Clip:
    return Clip(Path(video).absolute(), *time_range(*(None if time is None else str(time) for time in (start, end))))
