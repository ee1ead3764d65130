"""Everything that is wrong with a dataset, found at once and without loading a network."""

from collections import defaultdict
from contextlib import closing
from functools import partial
from pathlib import Path

from livlr.extractors.errors import LivlrError
from livlr.pipeline.config.schema import Config
from livlr.pipeline.datasets.corpus import Corpus, build_corpus, read_dataset
from livlr.pipeline.datasets.records import Question
from livlr.pipeline.datasets.splits import require_splits
from livlr.pipeline.progress import Progress
from livlr.pipeline.video.clips import Clip, UnreadableVideo
from livlr.pipeline.video.decoders import Decoders
from livlr.pipeline.video.decoding import sample_clip


def check_dataset(data: Path, config: Config, progress: Progress) -> tuple[list[Question], list[str]]:
    """The questions as a run would have them, and the problems."""
    try:
        dataset = read_dataset(data)
    except LivlrError as error:
        return [], [str(error)]
    with closing(Decoders(config.frames.timeout, config.extract.decoders)) as decoders:
        corpus = build_corpus(dataset, config, decoders)
        clips = list(corpus.keys) if config.model.sees else []
        progress.start("videos", len(clips), "videos")
        for clip, result in zip(
            clips, decoders.map(partial(_try_decoding, config.frames.folder_fps), clips), strict=True
        ):
            if isinstance(result, UnreadableVideo):
                corpus.failures[clip] = str(result)
            progress.advance("videos")
    problems = dataset.problems + [
        f"{failed['video']} cannot be read: {failed['reason']}." for failed in corpus.failed_videos()
    ]
    if answered := {question.split for question in corpus.questions if question.answer is not None}:
        try:
            require_splits(dataset, config.splits)
            empty = [split for split in ("train", "val", "test") if split not in answered]
            problems += [
                f"The {split} split is empty. Add videos, or give some rows the split {split}." for split in empty
            ]
        except LivlrError as error:
            problems.append(str(error))
    return corpus.questions, problems + leaks(corpus)


def _try_decoding(folder_fps: float | None, clip: Clip) -> None:
    sample_clip(clip, 2, folder_fps)


def leaks(corpus: Corpus) -> list[str]:
    """Videos that are in two splits, under one name or two."""
    places: dict[str, dict[str, str]] = defaultdict(dict)
    for question in corpus.questions:
        if question.split and question.answer is not None:
            places[corpus.origin(question)].setdefault(question.split, question.video)
    return [
        "The same video is in more than one split: "
        f"{' and '.join(f'{video} in {split}' for split, video in own.items())}."
        for own in places.values()
        if len(own) > 1
    ]
