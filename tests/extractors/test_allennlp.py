"""The native labeller against real AllenNLP, on an archive that AllenNLP built."""

import io
import json
import random
import tarfile
from pathlib import Path
from types import SimpleNamespace

import pytest
import standins
import torch
from media import from_environment, unpacked

from livlr.extractors.checkpoints import BERT, obtain
from livlr.extractors.compute import Compute
from livlr.extractors.errors import LivlrError
from livlr.extractors.roles.allennlp import AllenNlpLabeller, NativeTagger, read_archive
from livlr.extractors.roles.allennlp_engine import SubprocessTagger
from livlr.extractors.words import Text

CPU = Compute.choose("cpu", "float32")
AWKWARD = [
    "Mr. Smith did n't pay 3.5 at the café",
    "中文 😀 naïve ÉCOLE runs",
    f"{'x' * 101} is one word",
    "go",
    "[SEP] and [CLS] are typed",
]


@pytest.fixture(scope="module")
def engines(tmp_path_factory):
    python = Path(from_environment("LIVLR_TEST_ALLENNLP", "the Python of an AllenNLP environment"))
    bert = obtain(BERT, None, "tokens.weights")
    archive = standins.allennlp_archive(python, tmp_path_factory.mktemp("srl") / "model.tar.gz", bert, named=False)
    return SimpleNamespace(
        archive=archive,
        bert=bert,
        native=NativeTagger(archive, bert, CPU),
        real=SubprocessTagger(archive, bert, python),
    )


def label(tagger, sentences, verbs):
    return AllenNlpLabeller(tagger, None)([SimpleNamespace(text=Text.pre_split(own)) for own in sentences], verbs)


@pytest.mark.slow
def test_the_engines_give_identical_tags(engines, tmp_path):
    rng, lines = random.Random(0), (unpacked("ewt-srl", tmp_path) / "dev.jsonl").read_text().splitlines()
    sentences = [" ".join(json.loads(line)["words"]) for line in rng.sample(lines, 300)] + AWKWARD
    verbs = [sorted({0, rng.randrange(len(sentence.split()))}) for sentence in sentences]
    ours = label(engines.native, sentences, verbs)
    assert len({tag for frames in ours for frame in frames for tag in frame.tags}) > 40, (
        "the stand-in's tags should vary"
    )
    assert ours == label(engines.real, sentences, verbs)


@pytest.mark.slow
def test_a_text_past_berts_length_is_split_by_both(engines):
    text, verbs = "the unbelievably quick fox jumps . " * 200, [4, 604, 1198]
    (ours,) = label(engines.native, [text], [verbs])
    assert [(frame.predicate, len(frame.tags)) for frame in ours] == [(verb, 1200) for verb in verbs]
    assert set(ours[-1].tags[-6:]) != {"O"}
    assert [ours] == label(engines.real, [text], [verbs])


@pytest.mark.slow
def test_the_2019_layout_and_an_unpacked_folder_load(engines, tmp_path):
    with tarfile.open(engines.archive) as members:
        members.extractall(tmp_path, filter="data")
    state = torch.load(tmp_path / "weights.th", weights_only=True)
    del state["bert_model.embeddings.position_ids"]
    torch.save(state, tmp_path / "weights.th", _use_new_zipfile_serialization=False)
    request = [(["a", "dog", "runs"], 2)]
    assert NativeTagger(tmp_path, engines.bert, CPU)(request) == engines.native(request)


def test_reading_an_archive_extracts_nothing(tmp_path):
    (tmp_path / "in").mkdir()
    with tarfile.open(archive := tmp_path / "in" / "model.tar.gz", "w:gz") as members:
        for name in ("../outside", "./config.json"):
            member = tarfile.TarInfo(name)
            member.size = 2
            members.addfile(member, io.BytesIO(b"{}"))
    assert read_archive(archive, ["config.json"]) == {"config.json": b"{}"}
    assert list(tmp_path.rglob("*")) == [archive.parent, archive]
    with pytest.raises(LivlrError, match=r"it has no vocabulary/labels\.txt"):
        NativeTagger(archive, tmp_path, CPU)
