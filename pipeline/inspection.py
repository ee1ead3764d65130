"""What the extractors see in one video or one file of text. Nothing is stored."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from PIL import Image

from livlr.extractors.errors import LivlrError
from livlr.extractors.roles.frames import Frame
from livlr.extractors.words import Text
from livlr.pipeline import limits
from livlr.pipeline.config.schema import Config
from livlr.pipeline.datasets.corpus import refuse_problems
from livlr.pipeline.datasets.own import check_length
from livlr.pipeline.datasets.sentences import choose_sentences, in_range
from livlr.pipeline.datasets.subtitles import read_cues, texts_of
from livlr.pipeline.reading import read_text, tidy
from livlr.pipeline.stages.extraction import TEXTS_AT_ONCE
from livlr.pipeline.stages.weights import find_weights
from livlr.pipeline.video.clips import Clip, Sample, UnreadableVideo
from livlr.pipeline.video.decoders import Decoders
from livlr.pipeline.video.decoding import sample_clip


def write_frames(clip: Clip, config: Config, folder: Path) -> list[tuple[Path, float]]:
    """Each frame's file and time."""
    if folder.resolve() == clip.path.resolve():
        raise LivlrError(f"{folder} is the video itself. Save the frames to another folder.")
    sample = _sample(clip, config)
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"{number:03}.png" for number in range(len(sample.order))]
    for path, row in zip(paths, sample.order, strict=True):
        Image.fromarray(sample.images[row]).save(path, compress_level=1)
    return list(zip(paths, sample.times, strict=True))


def draw_inspection(clip: Clip, text: Path | None, config: Config, target: Path) -> None:
    from livlr.pipeline.report.sheet import draw_sheet
    from livlr.pipeline.stages.networks import Networks, within_memory

    sample, problems = _sample(clip, config), list[str]()
    with closing(Decoders(config.frames.timeout, 1)) as decoders:
        cues = read_cues(text) if text else texts_of([clip.path], decoders, problems).get(clip.path, [])
    refuse_problems(problems)
    sentences = [Text.of(sentence) for sentence in choose_sentences(in_range(cues, clip), "", config.text)]
    objects = within_memory(Networks(config, find_weights(config, ["objects"])).objects, sample.images)
    draw_sheet(clip.path.name, sample, objects, list(_label(sentences, config)) if sentences else [], target)


def label_lines(file: Path, config: Config, *, pre_split: bool) -> Iterator[tuple[list[str], list[Frame]]]:
    """The words and frames of each line, blank ones too."""
    content = read_text(file, limits.TABLE_BYTES)
    lines = content.removesuffix("\n").split("\n") if content else []
    for number, line in enumerate(lines, 1):
        check_length(f"line ({file}, line {number})", line, limits.TEXT_CHARACTERS)
    return _label([Text.pre_split(line) if pre_split else Text.of(tidy(line)) for line in lines], config)


def _label(texts: list[Text], config: Config) -> Iterator[tuple[list[str], list[Frame]]]:
    from livlr.pipeline.stages.networks import Networks, within_memory

    networks = Networks(config, find_weights(config, ["tokens", "roles"]))
    for start in range(0, len(texts), TEXTS_AT_ONCE):
        encoded = within_memory(networks.tokens, texts[start : start + TEXTS_AT_ONCE], syntax=True)
        yield from zip((own.text.words for own in encoded), within_memory(networks.roles, encoded), strict=True)


def _sample(clip: Clip, config: Config) -> Sample:
    try:
        with closing(Decoders(config.frames.timeout, 1)) as decoders:
            return decoders.call(sample_clip, clip, config.frames.count, config.frames.folder_fps)
    except UnreadableVideo as error:
        raise LivlrError(f"{clip.path} cannot be read: {error}.") from error
