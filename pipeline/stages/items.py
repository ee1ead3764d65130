"""What each feature stage stores for one item."""

import zlib
from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
import snowballstemmer
from numpy.typing import NDArray

from livlr.extractors.errors import LivlrError
from livlr.extractors.objects.detections import Detections
from livlr.extractors.roles.frames import Frame
from livlr.pipeline.store.shards import Item
from livlr.pipeline.video.clips import Sample

if TYPE_CHECKING:
    from livlr.extractors.bert import EncodedText


def appearance_item(features: NDArray[np.float32], sample: Sample, name: str) -> Item:
    return {
        "features": _half(features, f"appearance features of {name}")[sample.order],
        "times": np.array(sample.times, np.float32),
    }


def objects_item(frames: list[Detections], sample: Sample, count: int, name: str) -> Item:
    height, width = sample.images.shape[1:3]
    pairs = [list(zip(frame.attributes, frame.classes, strict=True)) for frame in frames]
    labels = {pair: index for index, pair in enumerate(sorted({pair for own in pairs for pair in own}))}

    def padded(arrays: Sequence[NDArray[Any]]) -> NDArray[Any]:
        out = np.zeros((len(arrays), count, *arrays[0].shape[1:]), arrays[0].dtype)
        for row, array in zip(out, arrays, strict=True):
            row[: len(array)] = array
        return out[sample.order]

    return {
        "features": padded([_half(frame.features, f"object features of {name}") for frame in frames]),
        "boxes": padded([frame.boxes / np.array([width, height] * 2, np.float32) for frame in frames]),
        "mask": padded([np.ones(len(own), bool) for own in pairs]),
        "scores": padded([frame.scores for frame in frames]),
        "attribute_scores": padded([frame.attribute_scores for frame in frames]),
        "label": padded([np.array([labels[pair] for pair in own], np.int32) for own in pairs]),
        "labels": _strings([name for pair in labels for name in pair]).reshape(-1, 2),
        "frame_size": np.array([width, height], np.int32),
    }


def phrases_of(labels: NDArray[np.bytes_]) -> list[str]:
    """The "attribute class" phrase of each row of an item's `labels`."""
    return [b" ".join(pair).decode().strip() for pair in labels.tolist()]


def tokens_item(encoded: "EncodedText") -> Item:
    words = np.zeros(len(encoded.tokens), np.int64)
    for word, (start, end) in zip(encoded.text.words, encoded.word_pieces.tolist(), strict=True):
        words[start:end] = word_id(word)
    features = _half(encoded.tokens, f"token features of {encoded.text.string[:60]!r}")
    return {"features": features, "word_pieces": encoded.word_pieces, "words": words}


@lru_cache(maxsize=1 << 17)
def word_id(word: str) -> int:
    """One number for "ride", "Rides" and "riding". Punctuation gets 0, which matches nothing."""
    if not any(map(str.isalnum, word)):
        return 0
    return 1 + zlib.crc32(snowballstemmer.stemmer("english").stemWord(word.casefold()).encode())


def roles_item(frames: list[Frame]) -> Item:
    spans = [(frame.predicate, span) for frame in frames for span in frame.spans()]
    positions = np.array([(predicate, span.start, span.end) for predicate, span in spans], np.int32).reshape(-1, 3)
    return {"spans": positions, "roles": _strings([span.role for _, span in spans])}


def _strings(values: list[str]) -> NDArray[np.bytes_]:
    return np.array([value.encode() for value in values], np.bytes_)


def _half(features: NDArray[Any], what: str) -> NDArray[np.float16]:
    with np.errstate(over="ignore"):
        half = features.astype(np.float16, copy=False)
    if not np.isfinite(half).all():
        cause = "pass float16's range" if np.isfinite(features).all() else "are not finite"
        raise LivlrError(
            f"The {what} {cause}. Check the weights with `livlr models verify`, or try --set precision=float32."
        )
    return half
