"""What the store already holds, and the shards' worth of work that is left. This loads no network."""

import shutil
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from livlr.extractors.errors import LivlrError
from livlr.pipeline.datasets.records import Question
from livlr.pipeline.stages.costs import item_bytes, videos_per_shard
from livlr.pipeline.stages.features import Features
from livlr.pipeline.store.keys import key_of, text_key
from livlr.pipeline.video.clips import Clip

VISUAL_STAGES = ("appearance", "objects")
SHARD_CHARACTERS = 150_000
"""About 4,000 captions, and 60 MB of token features."""


@dataclass(frozen=True)
class Work[T]:
    """Clips or texts, by key, that all lack the same stages. It becomes one shard in each."""

    stages: tuple[str, ...]
    items: dict[str, T]

    @property
    def key(self) -> str:
        return key_of(self.stages, list(self.items))


@dataclass(frozen=True)
class Plan[T]:
    cached: Counter[tuple[str, str]]
    """How many of the needed items each (stage, shard) holds."""
    work: list[Work[T]]
    bytes_needed: int

    def missing(self, stage: str) -> int:
        return sum(len(work.items) for work in self.work if stage in work.stages)

    def held(self, stage: str) -> int:
        return sum(count for (own, _), count in self.cached.items() if own == stage)


def plan_clips(features: Features, keys: dict[Clip, str]) -> Plan[Clip]:
    stages = tuple(stage for stage in VISUAL_STAGES if stage in features.keys)
    cached, lacking = _sort_out(
        features, ((key, clip, stages) for key, clip in {key: clip for clip, key in keys.items()}.items())
    )
    work, size = [], 0
    for own, clips in lacking.items():
        count = videos_per_shard(features.config, own)
        work += [Work(own, dict(clips[start : start + count])) for start in range(0, len(clips), count)]
        size += len(clips) * sum(item_bytes(features.config, stage) for stage in own)
    return Plan(cached, work, size)


def plan_texts(features: Features, questions: Sequence[Question], phrases: Iterable[str]) -> Plan[str]:
    """Each distinct text goes through BERT once. Sentences also get roles, from the same pass."""
    texts: dict[str, tuple[str, ...]] = dict.fromkeys(phrases, ("tokens",))
    texts |= {text: ("tokens",) for question in questions for text in (question.question, *question.choices)}
    sets = {id(question.sentences): question.sentences for question in questions}.values()
    stages = ("tokens", "roles") if "roles" in features.keys else ("tokens",)
    texts |= {sentence: stages for sentences in sets for sentence in sentences}
    cached, lacking = _sort_out(features, ((text_key(text), text, own) for text, own in texts.items()))
    work = [Work(own, items) for own, found in lacking.items() for items in _by_characters(found)]
    characters = sum(len(text) + 4 for own, found in lacking.items() if "tokens" in own for _, text in found)
    return Plan(cached, work, characters * item_bytes(features.config, "tokens"))


def _sort_out[T](
    features: Features, needed: Iterable[tuple[str, T, tuple[str, ...]]]
) -> tuple[Counter[tuple[str, str]], dict[tuple[str, ...], list[tuple[str, T]]]]:
    shelves = {stage: features.shelf(stage) for stage in features.keys}
    cached: Counter[tuple[str, str]] = Counter()
    lacking: dict[tuple[str, ...], list[tuple[str, T]]] = {}
    for key, item, stages in needed:
        absent = []
        for stage in stages:
            if key in shelves[stage]:
                cached[stage, shelves[stage].shard_of(key).name] += 1
            else:
                absent.append(stage)
        if absent:
            lacking.setdefault(tuple(absent), []).append((key, item))
    return cached, lacking


def _by_characters(texts: list[tuple[str, str]]) -> Iterator[dict[str, str]]:
    """Shards of texts of like length, so that their batches have next to no padding."""
    items, size = {}, 0
    for key, text in sorted(texts, key=lambda item: len(item[1])):
        items[key] = text
        size += len(text)
        if size >= SHARD_CHARACTERS:
            yield items
            items, size = {}, 0
    if items:
        yield items


def free_bytes(features: Features) -> int:
    root = features.store.root.absolute()
    return shutil.disk_usage(next(folder for folder in (root, *root.parents) if folder.exists())).free


def require_disk(features: Features, needed: int) -> None:
    if needed > (free := free_bytes(features)):
        raise LivlrError(
            f"The features need about {needed / 1e9:.1f} GB, and {features.store.root} has {free / 1e9:.1f} GB free. "
            "Use another --store, run `livlr store prune`, or lower frames.count or objects.count."
        )
