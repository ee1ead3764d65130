"""A video's own text: a subtitle or text file beside it, or a text track inside it."""

import html
import re
from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from livlr.extractors.errors import LivlrError
from livlr.pipeline.datasets.records import Cue
from livlr.pipeline.reading import read_text, tidy
from livlr.pipeline.store.keys import remembered
from livlr.pipeline.video.decoders import Decoders

SUFFIXES = (".srt", ".vtt", ".txt")
_WORD_TIME = r"<[\d:.]+>"
_MARKUP = re.compile(
    r"</?(?:[biusvc]|font|span|lang|ruby|rt)(?:[ .][^<>]*)?>|\{\\[^{}]*\}|" + _WORD_TIME, re.IGNORECASE
)


def plain_text(marked_up: str) -> str:
    return tidy(html.unescape(re.sub(r"\\[Nnh]|<br ?/?>", " ", _MARKUP.sub("", marked_up))))


def read_cues(path: Path) -> list[Cue]:
    """The cues of an SRT or WebVTT file in order of time, or the lines of any other text file."""
    import pysubs2

    text, kind = read_text(path), path.suffix.lower()[1:]
    if kind not in ("srt", "vtt"):
        return [Cue(line) for line in map(tidy, text.splitlines()) if line]
    if kind == "vtt":  # pysubs2 would take comments, styles and the names of cues for text
        text = "\n\n".join(match[0] for match in re.finditer(r"^.*-->.*(?:\n.+)*", text, re.MULTILINE))
    # pysubs2 would take a line with the times of two words in it for the start of a cue.
    events = pysubs2.SSAFile.from_string(re.sub(_WORD_TIME, "", text), kind, keep_unknown_html_tags=True).events
    if text.strip() and not events:
        raise LivlrError(
            f"{path} has no cue with times, such as 00:00:01,000 --> 00:00:02,000. If it is plain text, name it .txt."
        )
    return _timed((event.start / 1000, event.end / 1000, event.text) for event in events)


def _timed(cues: Iterable[tuple[float, float, str]]) -> list[Cue]:
    return [
        Cue(text, start, end)
        for start, end, marked_up in sorted(cues, key=lambda cue: cue[0])
        if (text := plain_text(marked_up))
    ]


def texts_of(videos: Iterable[Path], decoders: Decoders, problems: list[str]) -> dict[Path, list[Cue]]:
    """Each video's cues. A file beside the video comes before a track inside it."""
    videos = list(videos)
    beside = {folder: _text_files(folder) for folder in {video.parent for video in videos}}
    texts, bare = {}, []
    for video in videos:
        files = beside[video.parent].get(video.stem.casefold()) or beside[video.parent].get(video.name.casefold())
        if not files:
            bare.append(video)
            continue
        try:
            texts[video] = read_cues(min(files)[-1])
        except LivlrError as error:
            problems.append(str(error))
    bare = [video for video in bare if video.suffix.lower() in (".mp4", ".m4v", ".mov", ".mkv", ".webm")]
    for video, cues in zip(bare, remembered("cues", bare, partial(decoders.map, _embedded_cues)), strict=True):
        if not isinstance(cues, Exception):  # decoding reports a video that does not open
            texts[video] = _timed(cues)
    return texts


def _embedded_cues(video: Path) -> list[tuple[float, float, str]]:
    from livlr.pipeline.video.containers import embedded_cues

    return embedded_cues(video)


def _text_files(folder: Path) -> dict[str, list[tuple[bool, int, Path]]]:
    """By the name of the video, the files that could be its text, as they rank: "a.srt", "a.txt", then "a.en.srt"."""
    files = defaultdict(list)
    for path in folder.iterdir() if folder.is_dir() else []:
        if (suffix := path.suffix.lower()) in SUFFIXES:
            stem = path.stem.casefold()
            files[stem].append((False, SUFFIXES.index(suffix), path))
            if english := re.fullmatch(r"(.+)\.eng?(?:[-_]\w+)?", stem):
                files[english[1]].append((True, SUFFIXES.index(suffix), path))
    return files
