import subprocess
import sys

import pytest
from media import ROOT

from livlr.extractors.errors import LivlrError
from livlr.pipeline.config.loading import PRESETS, load_config, to_toml, with_overrides


def test_a_file_goes_over_the_preset_and_an_override_over_both(tmp_path):
    (file := tmp_path / "a.toml").write_text('[train]\nepochs = 3\nseed = 4\n[tokens]\nweights = "bert"')
    config = load_config("lite", file, ["train.seed=5"])
    assert (config.frames.count, config.train.epochs, config.train.seed, config.tokens.weights) == (
        8,
        3,
        5,
        tmp_path / "bert",
    )


@pytest.mark.parametrize("preset", PRESETS)
def test_the_resolved_file_gives_the_same_settings(tmp_path, preset):
    (file := tmp_path / "a.toml").write_text(to_toml(load_config(preset)))
    assert load_config("lite", file) == load_config(preset)


@pytest.mark.parametrize("streams", ['["role", "image"]', "[role,image]", "role, image"])
def test_a_list_as_a_shell_leaves_it(streams):
    config = load_config("lite", None, [f"model.streams={streams}"])
    assert (config.model.streams, config.stages) == (("image", "role"), ["appearance", "tokens", "roles"])


def test_a_variant_brings_its_own_switches():
    for config in (
        load_config("lite", None, ["model.variant=paper"]),
        with_overrides(load_config("lite"), ["model.variant=paper"]),
    ):
        assert (config.model.width, config.model.residual, config.model.reading) == (512, False, False)


def test_the_paper_presets_hold_the_published_settings():
    for preset, own in (("paper-msrvtt", (64, 10, 16)), ("paper-knowit", (32, 12, 8))):
        config = load_config(preset)
        assert (config.frames.count, config.objects.count, config.model.heads) == own
        assert (config.train.learning_rate, config.train.batch_size, config.train.epochs, config.text.sentences) == (
            8e-5,
            256,
            80,
            12,
        )


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("train.epoch=3", 'Did you mean "train.epochs"'),
        ("seed=3", 'Did you mean "train.seed"'),
        ("frames.count=0", "frames.count = 0: .*greater than or equal to 1"),
        ("model.fusion=sum", "'davl'"),
        ("model.streams=video", "'image'"),
        ("model.heads=7", "multiple of 4 and of heads"),
        ("objects.engine=detectron2", "not DETR"),
        ("epochs", "key=value"),
    ],
)
def test_a_mistake_names_the_key_and_the_remedy(override, message):
    with pytest.raises(LivlrError, match=message):
        load_config("lite", None, [override])


def test_the_settings_page_is_up_to_date():
    generated = subprocess.run(
        [sys.executable, ROOT / "scripts" / "settings_page.py"], capture_output=True, text=True, check=True
    ).stdout
    assert (ROOT / "docs" / "settings.md").read_text() == generated, "run `make docs`"
