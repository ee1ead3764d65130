"""Which sentences a question is given."""

from collections.abc import Iterable, Iterator

from livlr.extractors.words import Text, passages
from livlr.pipeline.config import schema
from livlr.pipeline.datasets.records import Cue
from livlr.pipeline.video.clips import Clip

SENTENCE_CHARACTERS = 300
"""Longer text is cut into pieces, at the ends of its sentences where it has any."""


def in_range(cues: Iterable[Cue], clip: Clip) -> list[str]:
    """The texts that are on screen at some time in the clip."""
    start, end = clip.start or 0, clip.end or float("inf")
    return [cue.text for cue in cues if (cue.start or 0) < end and (cue.end is None or cue.end > start)]


def choose_sentences(video_text: Iterable[str], context: str, settings: schema.Text) -> tuple[str, ...]:
    """The question's own context comes first, though it leaves the video's text up to half of the places."""
    shared = list(dict.fromkeys(piece for text in video_text for piece in _pieces(text)))
    own = list(dict.fromkeys(_pieces(context)))
    own = _choose(own, settings.sentences - min(len(shared), settings.sentences // 2), settings.choose)
    shared = _choose([text for text in shared if text not in own], settings.sentences - len(own), settings.choose)
    return (*own, *shared)


def _choose(sentences: list[str], count: int, rule: str) -> list[str]:
    if len(sentences) <= count:
        return sentences
    if rule == "longest":
        longest = set(sorted(sentences, key=lambda sentence: -len(sentence.split()))[:count])
        return [sentence for sentence in sentences if sentence in longest]
    return [sentences[(2 * k + 1) * len(sentences) // (2 * count)] for k in range(count)]


def _pieces(string: str) -> Iterator[str]:
    if len(string) <= SENTENCE_CHARACTERS:
        yield from filter(None, [string])
        return
    text = Text.of(string)
    for run in passages(text.words, [len(word) + 1 for word in text.words], SENTENCE_CHARACTERS):
        piece = string[text.spans[run.start][0] : text.spans[run.stop - 1][1]]
        step = 2 * SENTENCE_CHARACTERS  # only a script without spaces has a longer word
        yield from (piece[start : start + step] for start in range(0, len(piece), step))
