"""The features of one configuration: its weights, its stages' keys, and their shelves in a store."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from livlr.pipeline.config.schema import Config
from livlr.pipeline.stages.items import phrases_of
from livlr.pipeline.stages.weights import Weights, find_weights, stage_settings
from livlr.pipeline.store.keys import key_of
from livlr.pipeline.store.layout import Store
from livlr.pipeline.store.shelves import Shelf


@dataclass(frozen=True)
class Features:
    config: Config
    store: Store
    weights: Weights
    settings: dict[str, dict[str, object]]
    """For each stage that the model needs, what its key is made of."""
    keys: dict[str, str]

    @classmethod
    def open(cls, config: Config, store: Path) -> "Features":
        weights = find_weights(config)
        settings = stage_settings(config, weights)
        return cls(
            config, Store(store), weights, settings, {stage: key_of(stage, own) for stage, own in settings.items()}
        )

    def shelf(self, stage: str) -> Shelf:
        return self.store.shelf(stage, self.keys[stage])

    def phrases(self, clip_keys: Iterable[str]) -> list[str]:
        """The distinct names of the objects that were found in these clips."""
        if "objects" not in self.keys:
            return []
        shelf = self.shelf("objects")
        return sorted({phrase for key in clip_keys if key in shelf for phrase in phrases_of(shelf.read(key, "labels"))})
