"""The lite preset's published weights."""

import json
import sys

import pytest
import torch
from commands import livlr
from media import ROOT, public_data, unpacked

from livlr.extractors.words import Text
from livlr.pipeline.config.loading import load_config
from livlr.pipeline.stages.networks import Networks
from livlr.pipeline.stages.weights import find_weights
from livlr.pipeline.video.clips import Clip
from livlr.pipeline.video.decoding import sample_clip

pytestmark = pytest.mark.slow


def networks(*overrides):
    config = load_config("lite", None, overrides)
    return Networks(config, find_weights(config))


def test_roles_of_captions(tmp_path):
    (tmp_path / "lines.txt").write_text("a man is slicing an onion in the kitchen\n\na red car\n")
    verb, blank, verbless = map(json.loads, livlr("roles", tmp_path / "lines.txt", "--json").splitlines())
    assert verb["frames"][-1] == {
        "predicate": 3,
        "tags": ["B-ARG0", "I-ARG0", "O", "B-V", "B-ARG1", "I-ARG1", "B-ARGM-LOC", "I-ARGM-LOC", "I-ARGM-LOC"],
    }
    assert blank == {"words": [], "frames": []}
    assert verbless == {"words": ["a", "red", "car"], "frames": []}


def test_the_labeller_keeps_its_accuracy(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path, str(ROOT / "benchmarks")])
    from roles_accuracy import read_treebank, span_f1

    sentences, own = read_treebank(unpacked("ewt-srl", tmp_path) / "dev.jsonl")[::3], networks()
    texts, gold = (
        own.tokens([sentence.text for sentence in sentences], syntax=True),
        [sentence.frames for sentence in sentences],
    )
    assert span_f1(gold, own.roles(texts, [[frame.predicate for frame in frames] for frames in gold])) >= 78
    assert span_f1(gold, own.roles(texts)) >= 75


def test_real_frames_in_both_precisions():
    images = sample_clip(Clip(public_data("ut-interaction/set1/0_1_4.avi")), 2).images
    fast, exact = networks(), networks("precision=float32")
    assert all(
        frame.classes[:2] == ["person", "person"] and frame.features.shape[1] == 2048 for frame in fast.objects(images)
    )
    for run in (lambda own: own.appearance(images), lambda own: own.tokens([Text.of("two men shake hands")])[0].tokens):
        assert torch.cosine_similarity(torch.tensor(run(fast)).float(), torch.tensor(run(exact)).float()).min() > 0.995


def test_verify_passes_roles_and_fails_a_picture_with_no_horse(tmp_path):
    livlr("inspect", public_data("ut-interaction/set1/0_1_4.avi"), "--frames", 1, "--save-frames", tmp_path)
    lines = livlr("models", "verify", "--preset", "lite", "--image", tmp_path / "000.png", status=1).splitlines()
    assert lines[0].startswith("ok      roles")
    assert any(line.startswith("FAILED  appearance") for line in lines)
    assert any(line.startswith("FAILED  objects") and "person" in line for line in lines)
