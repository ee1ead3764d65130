"""BERT and the role labellers, on MSVD-QA's own captions and questions."""

import json
import os
import shutil
from pathlib import Path

import torch
from generated import BERT, Work, media, standins

from livlr.extractors.compute import Compute
from livlr.extractors.words import Text
from livlr.pipeline.config.loading import load_config
from livlr.pipeline.datasets.corpus import read_dataset
from livlr.pipeline.stages.extraction import Extractor
from livlr.pipeline.stages.features import Features
from livlr.pipeline.stages.networks import Networks
from livlr.pipeline.stages.planning import plan_texts
from livlr.pipeline.stages.weights import find_weights

VIDEOS, SENTENCES = (600, 8000) if torch.cuda.is_available() else (12, 200)


def texts(folder: Path) -> None:
    """The captions and then the questions of the first videos, as the files have them, repeats and all."""
    dataset = read_dataset(media.unpacked("msvd-qa", folder))
    videos = list({question.video: None for question in dataset.questions})[:VIDEOS]
    captions = [cue.text for video in videos for cue in dataset.captions[video]]
    questions = [question.question for question in dataset.questions if question.video in videos]
    (folder / "texts.json").write_text(json.dumps(captions + questions))


def _bert() -> Path:
    return find_weights(load_config("default", None, BERT), ["tokens"]).paths["tokens.weights"]


def _read(folder: Path) -> list[str]:
    return json.loads((folder / "texts.json").read_text())


def transformers(folder: Path, precision: str) -> Work:
    from transformers import AutoModel, AutoTokenizer

    bert, device = _bert(), Compute.choose().device
    tokenizer, network = AutoTokenizer.from_pretrained(bert), AutoModel.from_pretrained(bert).to(device)
    strings, size = _read(folder), 32 if device.type == "cpu" else 256

    @torch.no_grad()
    def work() -> int:
        for start in range(0, len(strings), size):
            batch = tokenizer(strings[start : start + size], padding=True, return_tensors="pt").to(device)
            torch.stack(network(**batch, output_hidden_states=True).hidden_states[-4:]).sum(0).cpu()
        return len(strings)

    return work


def tokens(folder: Path, precision: str) -> Work:
    config = load_config("lite", None, [*BERT, "model.streams=sentence", f"precision={precision}"])
    features, strings = Features.open(config, folder / "store"), _read(folder)
    extract = Extractor(features)

    def work() -> int:
        shutil.rmtree(features.store.root, ignore_errors=True)
        features.store.refresh()
        for own in plan_texts(features, [], strings).work:
            extract(own)
        return len(strings)

    return work


def archive(folder: Path) -> None:
    texts(folder)
    standins.allennlp_archive(os.environ["LIVLR_TEST_ALLENNLP"], folder / "srl.tar.gz", _bert(), named=True)


def _labelling(folder: Path, *overrides: str) -> tuple[Networks, list[Text]]:
    config = load_config("default", None, [*BERT, *overrides])
    sentences = list(dict.fromkeys(_read(folder)))[:SENTENCES]
    return Networks(config, find_weights(config, ["tokens", "roles"])), list(map(Text.of, sentences))


def real_allennlp(folder: Path, precision: str) -> Work:
    """It is given the verbs, so the time that spaCy would take to find them is not counted against it."""
    engine = ["roles.engine=allennlp", f"roles.python={os.environ['LIVLR_TEST_ALLENNLP']}"]
    networks, sentences = _labelling(folder, f"roles.weights={folder / 'srl.tar.gz'}", *engine)
    encoded = networks.tokens(sentences, syntax=True)
    verbs = networks.roles.verb_finder.verbs(encoded)
    return lambda: len(networks.roles(encoded, verbs))


def native_allennlp(folder: Path, precision: str) -> Work:
    """It finds the verbs itself, from the BERT pass that `tokens` has made."""
    networks, sentences = _labelling(folder, f"roles.weights={folder / 'srl.tar.gz'}", f"precision={precision}")
    encoded = networks.tokens(sentences, syntax=True)
    return lambda: len(networks.roles(encoded))


def builtin(folder: Path, precision: str) -> Work:
    networks, sentences = _labelling(folder, "roles.model=builtin", f"precision={precision}")
    return lambda: len(networks.roles(networks.tokens(sentences, syntax=True)))
