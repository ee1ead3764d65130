"""The native detector against stock Detectron2. Run these with the Python of an environment that has it."""

from pathlib import Path

import numpy as np
import pytest
import standins
import torch
from commands import computed, livlr, sets
from media import make_dataset

from livlr.extractors.compute import Compute
from livlr.extractors.objects.bottom_up import BottomUp
from livlr.extractors.objects.network import NativeEngine

pytest.importorskip("detectron2", reason="Detectron2 is not installed in this environment")
pytestmark = pytest.mark.slow
CPU = Compute.choose("cpu", "float32")
NAMES = [f"class{index}" for index in range(1600)], [f"attribute{index}" for index in range(400)]


def detect(engine, size=(181, 243)):
    return BottomUp(engine, *NAMES, 12, short_side=240, long_side=400, nms=0.3)(standins.picture(*size).numpy()[None])[
        0
    ]


def agree(ours, theirs):
    return (
        ours.phrases == theirs.phrases
        and np.abs(ours.boxes - theirs.boxes).max() <= 0.01
        and (
            np.linalg.norm(ours.features - theirs.features, axis=1) <= 1e-4 * np.linalg.norm(theirs.features, axis=1)
        ).all()
        and np.allclose(ours.scores, theirs.scores, atol=1e-4)
        and np.allclose(ours.attribute_scores, theirs.attribute_scores, atol=1e-4)
    )


@pytest.fixture(scope="module")
def native(bottom_up):
    return NativeEngine(Path(bottom_up[0].partition("=")[2]), CPU, 24)


@pytest.fixture(scope="module")
def expected(native):
    return detect(native)


@pytest.fixture
def stock(bottom_up):
    from livlr.extractors.objects.detectron2_engine import Detectron2Engine

    return Detectron2Engine(Path(bottom_up[0].partition("=")[2]), CPU, 24)


@pytest.mark.parametrize("size", [(181, 243), (333, 190)])
def test_the_engines_agree(native, stock, size):
    ours = detect(native, size)
    assert len(set(ours.classes)) >= 3 and len(set(ours.attributes)) >= 2, "the stand-in's detections should differ"
    assert agree(ours, detect(stock, size))


def stock_stem(engine):
    del engine.model.backbone.stem.forward


def undilated_res5(engine):
    for block in engine.model.roi_heads.res5:
        block.conv2.dilation = block.conv2.padding = (1, 1)


def roi_align(engine):
    from detectron2.modeling.poolers import ROIPooler

    engine.model.roi_heads.pooler = ROIPooler(14, [1 / 16], 0, "ROIAlignV2")


def generated_anchors(engine):
    generator = engine.model.proposal_generator.anchor_generator
    next(iter(generator.cell_anchors)).copy_(generator.generate_cell_anchors((64, 128, 256, 512), (0.5, 1, 2)))


def rgb(engine):
    engine.is_rgb = True


@pytest.mark.parametrize("trap", [stock_stem, undilated_res5, roi_align, generated_anchors, rgb])
def test_the_comparison_notices(expected, stock, trap):
    trap(stock)
    assert not agree(expected, detect(stock))


def test_a_users_own_fpn_model_runs(tmp_path, fast, api):
    from detectron2.config import get_cfg
    from detectron2.modeling import build_model

    (tmp_path / "own.yaml").write_text(
        """
        MODEL:
          PIXEL_STD: [57.4, 57.1, 58.4]
          BACKBONE: {NAME: build_resnet_fpn_backbone}
          RESNETS: {DEPTH: 18, RES2_OUT_CHANNELS: 64, OUT_FEATURES: [res4, res5]}
          FPN: {IN_FEATURES: [res4, res5], OUT_CHANNELS: 16}
          RPN: {IN_FEATURES: [p4, p5]}
          ROI_HEADS: {NAME: StandardROIHeads, IN_FEATURES: [p4, p5], NUM_CLASSES: 2}
          ROI_BOX_HEAD: {NAME: FastRCNNConvFCHead, NUM_FC: 1, FC_DIM: 24, POOLER_RESOLUTION: 3}
        """
    )
    config = get_cfg()
    config.merge_from_file(str(tmp_path / "own.yaml"))
    config.MODEL.DEVICE = "cpu"
    torch.save({"model": build_model(config).state_dict(), "iteration": 9}, tmp_path / "model_final.pth")
    (tmp_path / "names.txt").write_text("dog\ncat\n")
    own = [
        f"objects.{key}={tmp_path / name}"
        for key, name in (
            ("detectron2_config", "own.yaml"),
            ("weights", "model_final.pth"),
            ("class_names", "names.txt"),
        )
    ]
    options = sets(*fast, "objects.model=bottom-up", "objects.engine=detectron2", "model.streams=object", *own)
    livlr(
        "run",
        make_dataset(tmp_path / "data", 12),
        "--preset",
        "lite",
        *options,
        "--store",
        tmp_path / "s",
        "--out",
        tmp_path / "o",
    )
    assert computed(tmp_path / "o")["objects"] == 12
