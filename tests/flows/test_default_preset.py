"""The paper's three extractors, on stand-ins of the published layouts, from real clips to a score."""

from pathlib import Path

import pytest
import standins
from commands import computed, livlr, sets, summary_of
from media import from_environment, public_data, read_table, write_table

from livlr.extractors.checkpoints import BERT, obtain

pytestmark = pytest.mark.slow
SMALL = ["frames.count=1", "objects.short_side=128", "objects.proposals=12", "train.epochs=2"]


@pytest.fixture(scope="module")
def allennlp():
    return Path(from_environment("LIVLR_TEST_ALLENNLP", "the Python of an AllenNLP environment"))


@pytest.fixture(scope="module")
def weights(tmp_path_factory, bottom_up, allennlp):
    folder, names = tmp_path_factory.mktemp("published"), public_data("visual-genome")
    bert = obtain(BERT, None, "tokens.weights")
    return [
        bottom_up[0],
        f"objects.class_names={names / 'objects_vocab.txt'}",
        f"objects.attribute_names={names / 'attributes_vocab.txt'}",
        f"appearance.weights={standins.resnet(folder / 'resnet101.pth', 'resnet101')}",
        f"roles.weights={standins.allennlp_archive(allennlp, folder / 'srl.tar.gz', bert, named=True)}",
    ]


@pytest.mark.parametrize("engine", ["native", "allennlp", "detectron2"])
def test_real_clips_go_from_raw_video_to_a_score(request, engine, allennlp, tmp_path, api):
    chosen = {"allennlp": ["roles.engine=allennlp", f"roles.python={allennlp}"]}.get(engine, [])
    if engine == "detectron2":
        pytest.importorskip("detectron2", reason="Detectron2 is not installed in this environment")
        chosen = ["objects.engine=detectron2"]
    source = public_data("ut-interaction").absolute()
    rows = [
        row | {"video": source / row["video"], "split": split, "context": "two men are standing on a lawn"}
        for row, split in zip(read_table(source / "questions.csv"), ["train"] * 3 + ["val", "test"], strict=False)
    ]
    table, out = write_table(tmp_path / "questions.csv", rows), tmp_path / "out"
    overrides = [*request.getfixturevalue("weights"), *SMALL, *chosen]
    livlr("run", table, *sets(*overrides), "--store", tmp_path / "store", "--out", out)
    counts = computed(out)
    assert (counts["appearance"], counts["objects"], counts["roles"]) == (5, 5, 1)
    assert counts["tokens"] > 5, "the objects' phrases should differ"
    assert summary_of(out)["metrics"]["test"]["questions"] == 1
