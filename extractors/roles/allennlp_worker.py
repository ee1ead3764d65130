"""Runs inside the AllenNLP environment, where livlr is not installed: python allennlp_worker.py ARCHIVE BERT CACHE"""

import json
import logging
import runpy
import shutil
import sys
import tarfile
import tempfile
import warnings
from functools import cache
from pathlib import Path
from typing import Any

BATCH_SIZE = 32


@cache
def load(archive: Path, bert: Path, scratch: Path) -> tuple[Any, Any]:
    import allennlp_models.structured_prediction  # noqa: F401 (it registers the readers and the models)
    from allennlp.models.archival import load_archive

    scratch.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=scratch) as temporary:
        folder = archive
        if archive.is_file():  # AllenNLP's own unpacking would follow a member's path out of the folder
            folder = Path(temporary) / "archive"
            with tarfile.open(archive) as members:
                members.extractall(folder, filter="data")
        config = json.loads((folder / "config.json").read_text())
        overrides: dict[str, Any] = {}
        if config["dataset_reader"].get("bert_model_name") == "bert-base-uncased":
            # Point it at our copy. AllenNLP lower-cases words only if this path says "uncased".
            local = Path(temporary) / "bert-base-uncased"
            local.mkdir()
            for name in ("config.json", "vocab.txt"):
                shutil.copy(bert / name, local)
            overrides["dataset_reader.bert_model_name"] = str(local)
        if config["model"].get("bert_model") == "bert-base-uncased":
            overrides["model.bert_model"] = json.loads((bert / "config.json").read_text())
        loaded = load_archive(str(folder), overrides=overrides)
    return loaded.dataset_reader, loaded.model.eval()


def count_pieces(reader: Any, model: Any, words: list[str]) -> list[int]:
    if reader.bert_tokenizer is None:
        return [1] * len(words)
    return [len(reader._wordpiece_tokenize_input([word])[0]) - 2 for word in words]


def tag(reader: Any, model: Any, requests: list[tuple[list[str], int]]) -> list[list[str]]:
    from allennlp.data import Token

    order = sorted(range(len(requests)), key=lambda index: len(requests[index][0]))
    tagged: dict[int, list[str]] = {}
    for start in range(0, len(order), BATCH_SIZE):
        batch = order[start : start + BATCH_SIZE]
        instances = [
            reader.text_to_instance([Token(word) for word in words], [int(i == predicate) for i in range(len(words))])
            for words, predicate in (requests[index] for index in batch)
        ]
        for instance in instances:
            reader.apply_token_indexers(instance)
        tagged.update(zip(batch, (output["tags"] for output in model.forward_on_instances(instances)), strict=True))
    return [tagged[index] for index in range(len(requests))]


def answer(method: str, argument: Any) -> Any:
    try:
        return (tag if method == "tag" else count_pieces)(*load(*map(Path, sys.argv[1:])), argument)
    except Exception as error:  # the other side cannot unpickle AllenNLP's own exceptions
        raise RuntimeError(f"{type(error).__name__}: {error}") from None


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    runpy.run_path(str(Path(__file__).parents[1] / "child.py"))["serve"](answer)
