"""What each release stored must open, whole, in every later one. The fixtures were made on stand-in extractors."""

import shutil
from pathlib import Path

import pytest
from commands import livlr
from media import ROOT

from livlr.pipeline.datasets.records import Question
from livlr.pipeline.stages.features import Features
from livlr.pipeline.stages.weights import Weights
from livlr.pipeline.store.files import read_json
from livlr.pipeline.store.keys import key_of
from livlr.pipeline.store.layout import Store
from livlr.pipeline.training.batches import Collator
from livlr.pipeline.training.card import Card
from livlr.pipeline.training.prediction import Predictor, load_model
from livlr.pipeline.video.clips import Clip


@pytest.fixture(params=["format-1"])
def stored(request, tmp_path):
    return shutil.copytree(ROOT / "tests/fixtures" / request.param, tmp_path / "copy")


def test_its_shards_are_whole(stored):
    shards = len(list(stored.glob("store/*/*/*.h5")))
    assert shards >= 4 and f"Checked {shards} shards and results: 0" in livlr(
        "store", "verify", "--store", stored / "store"
    )


def test_its_model_gives_the_answers_that_it_gave(stored):
    card, expected = Card.read(stored / "run"), read_json(stored / "expected.json")
    keys = {stage: key_of(stage, settings) for stage, settings in card.extractors.items()}
    features = Features(card.config, Store(stored / "store"), Weights({}, {}), card.extractors, keys)
    clip, (model, compute) = Clip(Path("video")), load_model(stored / "run", card, "cpu")
    for row in expected:
        question = Question(
            "", "", clip, row["question"], choices=tuple(row["choices"]), sentences=tuple(row["sentences"])
        )
        predictor = Predictor(model, card, Collator(features, model.shape, {clip: row["clip"]}), compute)
        assert predictor.rank([question])[""][0][0] == (row["prediction"], pytest.approx(row["probability"], abs=2e-4))
    assert {bool(row["choices"]) for row in expected} == {False, True}
