"""AllenNLP's BERT role labeller: the part that both of its engines share, and the native engine."""

import io
import json
import tarfile
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

import torch
from tokenizers.models import WordPiece
from torch import nn
from torch.nn.utils.rnn import pad_sequence

from livlr.extractors.batching import by_length
from livlr.extractors.bert import EncodedText
from livlr.extractors.compute import Compute
from livlr.extractors.errors import LivlrError
from livlr.extractors.pretrained import load_strictly, read_state
from livlr.extractors.roles.builtin import BuiltinLabeller
from livlr.extractors.roles.frames import Frame
from livlr.extractors.roles.viterbi import best_tags
from livlr.extractors.words import passages

MAX_PIECES = 510
PATH_START = 100000.0
"""Where AllenNLP's path scores begin. At that size float32 rounds to 1/128, which decides some tags."""

Request = tuple[list[str], int]
"""Words, and the index of one predicate among them."""


class Tagger(Protocol):
    def count_pieces(self, words: list[str]) -> list[int]: ...

    def __call__(self, requests: Sequence[Request]) -> list[list[str]]: ...


class AllenNlpLabeller:
    """One BERT pass for each verb. The verbs come from the built-in labeller, so spaCy is not needed."""

    def __init__(self, tagger: Tagger, verb_finder: BuiltinLabeller) -> None:
        self.tagger, self.verb_finder = tagger, verb_finder

    def __call__(self, texts: Sequence[EncodedText], verbs: Sequence[Sequence[int]] | None = None) -> list[list[Frame]]:
        all_words = [text.text.words for text in texts]
        distinct = list({word: None for words in all_words for word in words})
        pieces = dict(zip(distinct, self.tagger.count_pieces(distinct), strict=True))
        found = self.verb_finder.verbs(texts) if verbs is None else verbs
        places = [
            (index, passage, verb)
            for index, words in enumerate(all_words)
            for passage in passages(words, [pieces[word] for word in words], MAX_PIECES)
            for verb in found[index]
            if verb in passage
        ]
        tagged = self.tagger([(all_words[i][run.start : run.stop], verb - run.start) for i, run, verb in places])
        frames: list[list[Frame]] = [[] for _ in texts]
        for (index, passage, verb), tags in zip(places, tagged, strict=True):
            frames[index].append(Frame.within(passage, len(all_words[index]), verb, tags))
        return frames


def read_archive(archive: Path, names: Sequence[str]) -> dict[str, bytes]:
    """Some members of a .tar.gz or of its unpacked folder. They are read into memory, and nothing is extracted."""
    if archive.is_dir():
        return {name: (archive / name).read_bytes() for name in names if (archive / name).is_file()}
    try:
        with tarfile.open(archive, "r|*") as members:
            wanted = ((member.name.removeprefix("./"), member) for member in members if member.isfile())
            return {
                name: file.read() for name, member in wanted if name in names and (file := members.extractfile(member))
            }
    except (tarfile.TarError, EOFError) as error:
        raise LivlrError(f"{archive} is cut short, or is not an AllenNLP archive ({error}).") from error


class NativeTagger:
    def __init__(self, archive: Path, bert: Path, compute: Compute) -> None:
        from transformers import BertConfig, BertModel  # it takes seconds to import

        self.compute = compute
        self.batch_size = 32768 if compute.on_gpu else 1536  # in tokens
        members = read_archive(archive, ["config.json", "vocabulary/labels.txt", "weights.th", "best.th"])
        try:
            config, labels = json.loads(members["config.json"]), members["vocabulary/labels.txt"]
            weights = members.get("weights.th") or members["best.th"]
        except KeyError as error:
            raise LivlrError(f"{archive} is not an AllenNLP archive: it has no {error.args[0]}.") from error
        if config["model"].get("type") != "srl_bert" or "uncased" not in config["dataset_reader"].get(
            "bert_model_name", ""
        ):
            raise LivlrError(
                f"{archive} is not an srl_bert model on uncased BERT. Run it with --set roles.engine=allennlp."
            )
        self.labels = labels.decode().splitlines()
        # Whole words go straight to WordPiece: AllenNLP neither splits off punctuation nor strips accents.
        self.wordpiece = WordPiece.from_file(str(bert / "vocab.txt"), unk_token="[UNK]")

        given = config["model"]["bert_model"]
        shape = BertConfig(**given) if isinstance(given, dict) else BertConfig.from_json_file(bert / "config.json")
        self.bert, self.head = BertModel(shape), nn.Linear(shape.hidden_size, len(self.labels))
        state = read_state(archive, io.BytesIO(weights))
        state.pop("bert_model.embeddings.position_ids", None)
        load_strictly(nn.ModuleDict({"bert_model": self.bert, "tag_projection_layer": self.head}), state, archive)
        self.bert.pooler = None
        self.bert.to(device=compute.device, dtype=compute.dtype)
        self.head.to(compute.device)

    def _pieces(self, word: str) -> list[int]:
        return [piece.id for piece in self.wordpiece.tokenize(word.lower())]

    def count_pieces(self, words: list[str]) -> list[int]:
        return [len(self._pieces(word)) for word in words]

    @torch.inference_mode()
    def __call__(self, requests: Sequence[Request]) -> list[list[str]]:
        first, last = self.wordpiece.token_to_id("[CLS]"), self.wordpiece.token_to_id("[SEP]")
        rows, starts = [], []
        for words, predicate in requests:
            row, own = [(first, 0)], []
            for index, word in enumerate(words):
                own.append(len(row))
                row += [(piece, int(index == predicate)) for piece in self._pieces(word)]
            rows.append(torch.tensor([*row, (last, 0)]))
            starts.append(own)

        device, tagged = self.compute.device, {}
        for batch in by_length([len(row) for row in rows], self.batch_size):
            ids, marks = pad_sequence([rows[index] for index in batch], batch_first=True).to(device).unbind(-1)
            lengths = torch.tensor([len(rows[index]) for index in batch], device=device)
            mask = torch.arange(ids.shape[1], device=device) < lengths[:, None]
            states = self.bert(input_ids=ids, token_type_ids=marks, attention_mask=mask).last_hidden_state
            # AllenNLP sums probabilities, not their logarithms, and a word takes its first piece's tag.
            tags = best_tags(self.head(states.float()).softmax(-1), lengths, self.labels, PATH_START)
            for index, path in zip(batch, tags.tolist(), strict=True):
                tagged[index] = [self.labels[path[start]] for start in starts[index]]
        return [tagged[index] for index in range(len(requests))]
