"""The native detector. Each of the checkpoint's silent traps has a test of its own."""

import json
from pathlib import Path

import numpy as np
import pytest
import standins
import torch
from hypothesis import given
from hypothesis import strategies as st
from media import public_data
from torch.nn import functional
from torch.testing import assert_close
from torchvision.ops import nms

from livlr.extractors.compute import Compute
from livlr.extractors.errors import LivlrError
from livlr.extractors.images import fitted_size
from livlr.extractors.objects.bottom_up import BottomUp, Regions, preprocess, read_names, select
from livlr.extractors.objects.network import PROPOSAL_NMS, NativeEngine, best_survivors
from livlr.extractors.pretrained import read_state

CPU = Compute.choose("cpu", "float32")
NAMES = [f"class{index}" for index in range(1600)], [f"attribute{index}" for index in range(400)]


@pytest.fixture(scope="module")
def weights(bottom_up):
    return Path(bottom_up[0].partition("=")[2])


@pytest.fixture(scope="module")
def engine(weights):
    return NativeEngine(weights, CPU, proposals=6)


def detector(engine, count=4):
    return BottomUp(engine, *NAMES, count, short_side=96, long_side=160, nms=0.3)


def test_the_layout_is_the_published_files(weights):
    published = json.loads(public_data("../reference/butd_state_dict.json").read_text())
    assert {key: list(tensor.shape) for key, tensor in read_state(weights).items()} == published
    assert len(published) == 640


def test_the_published_names_are_read():
    classes, attributes = (
        read_names(public_data(f"visual-genome/{name}_vocab.txt")) for name in ("objects", "attributes")
    )
    assert (len(set(classes)), len(set(attributes))) == (1600, 400)
    assert [classes[index] for index in (42, 50, 234, 601)] == ["horse", "man", "hat", "pole"]


def test_a_file_without_its_anchors_is_refused(weights, tmp_path):
    torch.save({key: value for key, value in read_state(weights).items() if "anchors" not in key}, tmp_path / "cut.bin")
    with pytest.raises(LivlrError, match="cell_anchors"):
        NativeEngine(tmp_path / "cut.bin", CPU, 6)


def test_the_network_sees_bgr_less_its_mean(engine):
    seen, red = [], np.full((1, 32, 32, 3), (255, 0, 0), np.uint8)
    with engine.network.backbone.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0])):
        detector(engine)(red)
    assert_close(seen[0][0, :, 5, 5], torch.tensor([-102.9801, -115.9465, 255 - 122.7717]))


def test_resizing_rounds_half_up_keeps_the_long_side_and_does_not_antialias():
    assert [fitted_size(*size, 800, 1333) for size in ((480, 640), (100, 1000), (1600, 1601))] == [
        (800, 1067),
        (133, 1333),
        (800, 801),
    ]
    stripes = torch.tensor([255, 0, 0], dtype=torch.uint8).repeat(1, 3, 24, 8)
    assert preprocess(stripes, 8, 8).max() == 0


def test_the_stem_pools_without_padding_and_rounds_up(engine):
    ramp = torch.arange(6.0).expand(1, 1, 6, 6)
    assert engine.network.backbone.pool(ramp)[0, 0, 0].tolist() == [2, 4, 5]


def test_regions_are_max_pooled_and_go_through_a_dilated_res5(engine, weights):
    state = read_state(weights)

    def convolve(x, name, **options):
        norm = (
            state[f"roi_heads.res5.{name}.norm.{part}"] for part in ("running_mean", "running_var", "weight", "bias")
        )
        return functional.batch_norm(functional.conv2d(x, state[f"roi_heads.res5.{name}.weight"], **options), *norm)

    feature_map = torch.rand(1, 1024, 30, 30, generator=torch.Generator().manual_seed(0))
    x = functional.max_pool2d(feature_map[..., 1:29, 2:30], 2)  # 28 cells into 14 bins
    for block in range(3):
        inner = convolve(convolve(x, f"{block}.conv1").relu(), f"{block}.conv2", dilation=2, padding=2).relu()
        x = (convolve(inner, f"{block}.conv3") + (x if block else convolve(x, "0.shortcut"))).relu()
    box = 16 * torch.tensor([[2.0, 1, 29, 28]])
    assert_close(engine.network.roi_heads(feature_map, box, 8, torch.float32), x.mean((2, 3)), atol=1e-4, rtol=1e-4)


def test_anchors_are_the_files_by_row_column_and_anchor(engine, weights):
    stored = read_state(weights)["proposal_generator.anchor_generator.cell_anchors.0"]
    grid = engine.network.proposal_generator.anchor_generator(2, 3).view(2, 3, 12, 4)
    assert_close(grid[1, 2], stored + torch.tensor([32, 16, 32, 16]))


def test_the_background_is_last_for_classes_and_attributes(weights):
    engine = NativeEngine(weights, CPU, 1)
    layers, conditioned_on = engine.predictor, []
    layers.attr_score.weight.zero_()
    layers.attr_score.bias.zero_()[[7, 400]] = torch.tensor([np.log(399), 30], dtype=torch.float32)
    layers.cls_embedding.register_forward_pre_hook(lambda _, inputs: conditioned_on.append(inputs[0].item()))
    logits = torch.full((1, 1601), -30.0)
    logits[0, [0, 1600]] = torch.tensor([1.0, 3.0]).log()
    own, size = detector(engine), torch.Size([10, 10])
    found = own._best(own._label(Regions(torch.rand(1, 2048), logits, torch.tensor([[0.0, 0, 5, 5]]))), size, size)
    assert found.phrases == ["attribute7 class0"]
    assert (found.scores[0], found.attribute_scores[0]) == pytest.approx((0.25, 0.5), abs=1e-4)
    assert conditioned_on == [1600]


def test_selection_loosens_until_enough_survive_and_may_give_fewer():
    boxes = torch.tensor([[0.0, 0, 10, 10], [0, 0, 10, 4.5], [0, 0, 10, 9.5], [20, 20, 30, 30]])
    scores = torch.tensor([0.9, 0.8, 0.7, 0.1])
    assert [select(boxes, scores, count, 0.3).tolist() for count in (2, 3, 4)] == [[0, 3], [0, 1, 3], [0, 1, 3]]


@given(seed=st.integers(0, 1000), count=st.integers(1, 30), spread=st.sampled_from([2, 8, 100]))
def test_proposals_are_those_of_an_nms_over_all_the_boxes(seed, count, spread):
    corners = spread * torch.rand(400, 2, generator=torch.Generator().manual_seed(seed))
    boxes, scores = torch.cat([corners, corners + 10], 1), torch.linspace(1, 0, 400)
    assert torch.equal(best_survivors(boxes, scores, count), boxes[nms(boxes, scores, PROPOSAL_NMS)[:count]])


def test_batches_and_chunks_change_nothing(weights, engine):
    images = np.stack([standins.picture(60, 80, seed) for seed in range(2)])
    other = NativeEngine(weights, CPU, proposals=6)
    other.batch_size, other.chunk = 2, 4
    for ours, expected in zip(detector(other)(images), detector(engine)(images), strict=True):
        assert ours.phrases == expected.phrases
        np.testing.assert_allclose(ours.features, expected.features, atol=1e-3)


@pytest.mark.parametrize("size", [(100, 1000), (1000, 100), (1, 1), (2, 3000)])
def test_odd_shapes_give_boxes_inside_the_frame(engine, size):
    (found,) = detector(engine)(standins.picture(*size).numpy()[None])
    assert len(found.boxes) > 0 and np.isfinite(found.features).all()
    assert (found.boxes >= 0).all() and (found.boxes <= np.array(size[::-1] * 2) + 1e-3).all()


def test_a_list_of_names_of_the_wrong_length_is_refused(engine):
    with pytest.raises(LivlrError, match=r"objects\.class_names lists 1601 names"):
        BottomUp(engine, ["background", *NAMES[0]], NAMES[1], 4, 96, 160, 0.3)(standins.picture(60, 80).numpy()[None])


@pytest.mark.gpu
def test_the_gpu_agrees_with_the_cpu(weights, engine):
    pixels, boxes = (
        standins.picture(96, 128).permute(2, 0, 1)[None].float(),
        torch.tensor([[0.0, 0, 90, 60], [30, 20, 120, 90]]),
    )
    gpu = NativeEngine(weights, Compute.choose("cuda"), 6)
    assert (
        torch.cosine_similarity(
            gpu(pixels.cuda(), boxes.cuda())[0].features.cpu(), engine(pixels, boxes)[0].features
        ).min()
        > 0.999
    )
    assert detector(gpu)(standins.picture(60, 80).numpy()[None])[0].classes
