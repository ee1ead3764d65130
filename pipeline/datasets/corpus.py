"""From DATA to the questions of a run: read, identified by content, split, and given their text."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from livlr.extractors.errors import LivlrError
from livlr.pipeline.config.schema import Config
from livlr.pipeline.datasets.benchmarks import read_benchmark
from livlr.pipeline.datasets.own import read_own
from livlr.pipeline.datasets.records import Cue, Dataset, Question, answer_key
from livlr.pipeline.datasets.sentences import choose_sentences, in_range
from livlr.pipeline.datasets.splits import assign_splits
from livlr.pipeline.datasets.subtitles import texts_of
from livlr.pipeline.datasets.tables import find_table
from livlr.pipeline.store.keys import clip_key, video_digests
from livlr.pipeline.video.clips import Clip
from livlr.pipeline.video.decoders import Decoders

PROBLEMS_SHOWN = 10


@dataclass
class Corpus:
    questions: list[Question]
    """With `split` as their part in the run, and with their `sentences`."""
    digests: dict[Clip, str]
    """Of the file that each clip is cut from, if it could be read."""
    keys: dict[Clip, str]
    """Those clips' keys in the store."""
    failures: dict[Clip, str]
    """Why a clip that the model needs cannot be read. Decoding adds to this."""
    caveat: str = ""
    """What a reader of any score on these questions must be told."""
    type_groups: dict[str, tuple[str, ...]] = field(default_factory=dict)
    video_text: dict[str, list[Cue]] = field(default_factory=dict)
    """By origin, the text that came from a table, which `ask` could not find from the video alone."""

    def origin(self, question: Question) -> str:
        """Equal for questions about one video, under whatever name and range."""
        return self.digests.get(question.clip, question.video)

    def usable(self, split: str) -> list[Question]:
        """A split's questions that have an answer and a readable video."""
        return [q for q in self.questions if q.split == split and q.answer is not None and q.clip not in self.failures]

    def failed_videos(self) -> list[dict[str, str]]:
        failed = {(q.video, self.failures[q.clip]): None for q in self.questions if q.clip in self.failures}
        return [{"video": video, "reason": reason} for video, reason in failed]


def read_dataset(data: Path) -> Dataset:
    if not data.exists():
        raise LivlrError(f"There is no file or folder {data}.")
    table = find_table(data, "questions") if data.is_dir() else data
    dataset = read_own(table.absolute()) if table else read_benchmark(data.absolute())
    if dataset is None:
        raise LivlrError(
            f"{data} holds no questions.csv (or .tsv, .xlsx, .json, .jsonl), nor a benchmark's questions: "
            "train_qa.json "
            "for MSRVTT-QA and MSVD-QA, knowit_data_train.csv for KnowIT VQA, or train.csv for NExT-QA."
        )
    if not dataset.questions and not dataset.problems:
        dataset.problems.append(f"{table or data} has no questions.")
    return dataset


def refuse_problems(problems: list[str]) -> None:
    if problems:
        more = len(problems) - PROBLEMS_SHOWN
        raise LivlrError(
            "\n".join(problems[:PROBLEMS_SHOWN] + [f"... and {more} more, which `livlr check` lists."] * (more > 0))
        )


def build_corpus(dataset: Dataset, config: Config, decoders: Decoders, *, split: bool = True) -> Corpus:
    """Adds what is wrong with the videos' text files to `dataset.problems`."""
    clips = {question.clip: question.video for question in dataset.questions}
    found = video_digests(clips if config.model.sees or not dataset.benchmark else [])
    digests = {clip: digest for clip, digest in found.items() if isinstance(digest, str)}
    corpus = Corpus(
        questions=[],
        digests=digests,
        keys={clip: clip_key(clip, digest, config.frames.folder_fps) for clip, digest in digests.items()},
        failures={clip: str(error) for clip, error in found.items() if config.model.sees and clip not in digests},
        type_groups=dataset.type_groups,
    )

    use_video = config.uses_video_text
    use_context = config.uses_context and not (dataset.benchmark and config.text.source == "auto")
    uncaptioned = {clip.path for clip, video in clips.items() if video not in dataset.captions}
    own_text = texts_of(sorted(uncaptioned), decoders, dataset.problems) if use_video and not dataset.benchmark else {}

    @cache
    def sentences(video: str, clip: Clip, context: str) -> tuple[str, ...]:
        cues = (dataset.captions.get(video) or own_text.get(clip.path, [])) if use_video else []
        return choose_sentences(in_range(cues, clip), context, config.text)

    splits = [question.split for question in dataset.questions]
    if split:
        splits = assign_splits(dataset, config.splits, lambda question: question.source or corpus.origin(question))
    spelling = _spellings(dataset.questions)
    corpus.questions = [
        q._replace(
            split=part,
            answer=q.answer if q.choices or q.answer is None else spelling[answer_key(q.answer)],
            sentences=sentences(q.video, q.clip, q.context if use_context else ""),
        )
        for q, part in zip(dataset.questions, splits, strict=True)
        if part is not None or q.answer is None or not split
    ]
    if use_video:
        corpus.video_text = {
            digests.get(clip, video): dataset.captions[video]
            for clip, video in clips.items()
            if video in dataset.captions
        }
    if use_video and dataset.captions_give_answers and dataset.captions:
        corpus.caveat = f"with {dataset.benchmark}'s own captions, from which its questions and answers were written"
    elif use_context and dataset.benchmark and any(question.context for question in dataset.questions):
        corpus.caveat = f"with {dataset.benchmark}'s gold knowledge, which was written for each question"
    return corpus


def _spellings(questions: list[Question]) -> dict[str, str]:
    """The commonest spelling of each open-ended answer; of equally common ones, the lower-case."""
    counts = Counter(q.answer for q in questions if q.answer is not None and not q.choices)
    return {answer_key(answer): answer for answer in sorted(counts, key=lambda answer: (counts[answer], answer))}
