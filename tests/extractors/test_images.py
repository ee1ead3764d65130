import os
import pickle

import numpy as np
import pytest
import standins
import torch
import torchvision
from torchvision.transforms import v2

from livlr.extractors.appearance import ResNet
from livlr.extractors.compute import Compute
from livlr.extractors.errors import LivlrError
from livlr.extractors.objects.detr import Detr
from livlr.extractors.pretrained import read_state

CPU = Compute.choose("cpu", "float32")
IMAGES = np.stack([standins.picture(120, 200, seed) for seed in range(3)])


@pytest.mark.parametrize(("name", "file"), [("resnet50", "weights.safetensors"), ("resnet101", "weights.pth")])
@torch.no_grad()
def test_resnet_matches_torchvision(tmp_path, name, file):
    weights = standins.resnet(tmp_path / file, name)
    theirs = torchvision.models.get_model(name).eval()
    theirs.load_state_dict(read_state(weights))
    theirs.fc = torch.nn.Identity()
    published = torchvision.models.ResNet101_Weights.IMAGENET1K_V1.transforms()
    prepare = v2.Compose(
        [v2.Resize((224, 224)), v2.ToDtype(torch.float32, scale=True), v2.Normalize(published.mean, published.std)]
    )
    expected = theirs(prepare(torch.from_numpy(IMAGES).permute(0, 3, 1, 2)))
    np.testing.assert_allclose(ResNet(name, weights, CPU)(IMAGES), expected, rtol=1e-3, atol=1e-4)


def test_resnet_101_comes_from_the_address_of_torchvisions_v1_weights():
    from livlr.extractors.checkpoints import RESNETS

    assert RESNETS["resnet101"].address == torchvision.models.ResNet101_Weights.IMAGENET1K_V1.url


def test_the_wrong_networks_weights_are_refused(tmp_path):
    with pytest.raises(LivlrError, match="does not have the expected layout"):
        ResNet("resnet101", standins.resnet(tmp_path / "weights.pth", "resnet18"), CPU)


def test_a_pickle_is_never_run(tmp_path):
    class Payload:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    (tmp_path / "weights.pth").write_bytes(pickle.dumps(Payload(), 2))
    torch.save({"code": Payload()}, tmp_path / "zipped.pth")
    for name in ("weights.pth", "zipped.pth"):
        with pytest.raises(LivlrError, match="not a plain file of tensors"):
            read_state(tmp_path / name)
    assert not (tmp_path / "ran").exists()


def test_a_file_from_before_torch_1_6_is_read_and_runs_no_code_either(tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    path, shared = tmp_path / "old.pth", torch.rand(4, 6)
    state = torch.nn.BatchNorm2d(3).state_dict()
    state |= {"whole": shared, "part": shared[1:, ::2].T, "half": shared.half(), "none": torch.empty(0)}
    torch.save(state, path, _use_new_zipfile_serialization=False)
    torch.testing.assert_close(read_state(path), state, atol=0, rtol=0)

    whole = path.read_bytes()
    torch.save(state | {"code": Payload()}, path, _use_new_zipfile_serialization=False)
    for content in (path.read_bytes(), *(whole[:length] for length in range(0, len(whole), 7))):
        path.write_bytes(content)
        with pytest.raises(LivlrError, match="not a plain file of tensors"):
            read_state(path)
    assert not (tmp_path / "ran").exists()


def test_detr_gives_its_best_boxes_whatever_the_batch(tmp_path):
    detector = Detr(standins.detr(tmp_path), CPU, count=4, short_side=64, long_side=128)
    together, (alone,) = detector(IMAGES), detector(IMAGES[1:2])
    assert 0 < len(alone.classes) <= 4
    assert alone.scores.tolist() == sorted(alone.scores.tolist(), reverse=True)
    assert (alone.boxes >= 0).all() and (alone.boxes <= [200, 120, 200, 120]).all()
    assert together[1].classes == alone.classes == alone.phrases
    np.testing.assert_allclose(together[1].features, alone.features, atol=1e-4)


@pytest.mark.gpu
def test_the_gpu_agrees_with_the_cpu(tmp_path):
    weights, folder, gpu = (
        standins.resnet(tmp_path / "weights.pth"),
        standins.detr(tmp_path / "detr"),
        Compute.choose("cuda"),
    )
    ours, expected = (torch.tensor(ResNet("resnet50", weights, own)(IMAGES)) for own in (gpu, CPU))
    assert torch.cosine_similarity(ours, expected).min() > 0.999
    ours, expected = (
        Detr(folder, own, count=1, short_side=64, long_side=128)(IMAGES)[0]
        for own in (Compute.choose("cuda", "float32"), CPU)
    )
    np.testing.assert_allclose(ours.boxes, expected.boxes, atol=1)
