"""Computing one shard's worth of work. One Extractor serves a process, and keeps its networks from shard to shard."""

import ctypes
import platform
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cache, cached_property, partial
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

from livlr.extractors.words import Text
from livlr.pipeline.progress import Progress
from livlr.pipeline.stages import items
from livlr.pipeline.stages.features import Features
from livlr.pipeline.stages.planning import VISUAL_STAGES, Work
from livlr.pipeline.store.keys import clip_key, key_of, video_digests
from livlr.pipeline.store.shards import Item
from livlr.pipeline.video.clips import Clip, UnreadableVideo
from livlr.pipeline.video.decoders import Decoders
from livlr.pipeline.video.decoding import sample_clip

if TYPE_CHECKING:
    from livlr.pipeline.stages.networks import Networks

TEXTS_AT_ONCE = 1024


@dataclass
class Outcome:
    computed: Counter[str] = field(default_factory=Counter)
    cached: Counter[str] = field(default_factory=Counter)
    """Items that another run wrote after this one had made its plan."""
    seconds: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    failures: dict[str, str] = field(default_factory=dict)
    """Reasons, by the clip's key."""

    @contextmanager
    def timing(self, stage: str) -> Iterator[None]:
        started = time.monotonic()
        yield
        self.seconds[stage] += time.monotonic() - started


class Extractor:
    def __init__(self, features: Features) -> None:
        self.features = features
        self.decoders = Decoders(features.config.frames.timeout, features.config.extract.decoders)
        self._frame_shape: tuple[int, ...] = ()

    @cached_property
    def networks(self) -> "Networks":
        from livlr.pipeline.stages.networks import Networks

        return Networks(self.features.config, self.features.weights)

    def __call__(self, work: Work[Any], progress: Progress | None = None) -> Outcome:
        """Doing the same work twice, one after the other or at once, computes it once."""
        outcome, features, progress = Outcome(), self.features, progress or Progress()
        with features.store.exclusively(key_of(work.key, [features.keys[stage] for stage in work.stages])):
            results: dict[str, dict[str, Item]] = {}
            for stage in work.stages:
                (shelf := features.shelf(stage)).refresh()
                if all(key in shelf for key in work.items):
                    outcome.cached[stage] = len(work.items)
                else:
                    results[stage] = {}
            if results:
                (self._clips if work.stages[0] in VISUAL_STAGES else self._texts)(
                    work.items, results, outcome, progress
                )
            for stage, computed in results.items():
                with outcome.timing(stage):
                    features.shelf(stage).write(computed, self._provenance(stage))
                outcome.computed[stage] = len(computed)
        return outcome

    def release(self) -> None:
        """Give back the memory of the networks, and end the decoders. The next call brings back what it needs."""
        self.__dict__.pop("networks", None)
        self.decoders.close()

    def _clips(
        self, clips: dict[str, Clip], results: dict[str, dict[str, Item]], outcome: Outcome, progress: Progress
    ) -> None:
        from livlr.pipeline.stages.networks import within_memory

        config = self.features.config
        samples = self.decoders.map(
            partial(sample_clip, count=config.frames.count, folder_fps=config.frames.folder_fps), clips.values()
        )
        for key, clip in clips.items():
            with outcome.timing(next(iter(results))):  # only the wait for the decoder, which runs beside the networks
                sample = next(samples)
            if not isinstance(sample, UnreadableVideo) and not self._unchanged(clip, key):
                sample = UnreadableVideo("it changed while the run was reading it")
            if isinstance(sample, UnreadableVideo):
                outcome.failures[key] = str(sample)
            else:
                self._make_room(sample.images.shape[1:])
                if "appearance" in results:
                    with outcome.timing("appearance"):
                        pooled = within_memory(self.networks.appearance, sample.images)
                        results["appearance"][key] = items.appearance_item(pooled, sample, str(clip.path))
                if "objects" in results:
                    with outcome.timing("objects"):
                        found = within_memory(self.networks.objects, sample.images)
                        results["objects"][key] = items.objects_item(
                            found, sample, config.objects.count, str(clip.path)
                        )
            progress.advance("videos")

    def _make_room(self, frame_shape: tuple[int, ...]) -> None:
        """Each new size of frame leaves cached kernels strewn over the heap, and glibc then keeps what lies between."""
        if frame_shape != self._frame_shape and platform.libc_ver()[0] == "glibc":
            ctypes.CDLL(None).malloc_trim(0)
        self._frame_shape = frame_shape

    def _unchanged(self, clip: Clip, key: str) -> bool:
        digest = video_digests([clip])[clip]
        return isinstance(digest, str) and clip_key(clip, digest, self.features.config.frames.folder_fps) == key

    def _texts(
        self, texts: dict[str, str], results: dict[str, dict[str, Item]], outcome: Outcome, progress: Progress
    ) -> None:
        from livlr.pipeline.stages.networks import within_memory

        all_keys = list(texts)
        for start in range(0, len(all_keys), TEXTS_AT_ONCE):
            keys = all_keys[start : start + TEXTS_AT_ONCE]
            with outcome.timing(next(iter(results))):
                encoded = within_memory(
                    self.networks.tokens, [Text.of(texts[key]) for key in keys], syntax="roles" in results
                )
                if "tokens" in results:
                    results["tokens"].update(zip(keys, map(items.tokens_item, encoded), strict=True))
            if "roles" in results:
                with outcome.timing("roles"):
                    results["roles"].update(
                        zip(keys, map(items.roles_item, within_memory(self.networks.roles, encoded)), strict=True)
                    )
            progress.advance("texts", len(keys))

    def _provenance(self, stage: str) -> dict[str, Any]:
        return {
            "stage": stage,
            "settings": self.features.settings[stage],
            "compute": str(self.networks.compute),
            "libraries": _libraries(),
            "written": datetime.now(UTC).isoformat(),
        }


@cache
def _libraries() -> dict[str, str]:
    return {name: version(name) for name in ("livlr", "torch", "transformers", "av")}
