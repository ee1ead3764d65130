"""BERT's token features, aligned with words."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from tokenizers import Encoding, Tokenizer
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from livlr.extractors.batching import by_length
from livlr.extractors.compute import Compute
from livlr.extractors.pretrained import load_pretrained
from livlr.extractors.words import Text

SYNTAX_LAYERS = (slice(4, 8), slice(8, 12))
"""The middle layers carry most of the syntax. The role labeller reads the mean of each of these groups."""


@dataclass(frozen=True)
class EncodedText:
    text: Text
    tokens: NDArray[np.float16]
    """[pieces, 768]: the sum of the last four layers, without [CLS] and [SEP]. There is always one piece."""
    word_pieces: NDArray[np.int32]
    """[words, 2]: each word's first piece and the one after its last."""
    syntax: Tensor | None
    """[words, 1536] on the device, if asked for."""


class Bert:
    def __init__(self, folder: Path, compute: Compute) -> None:
        from transformers import BertModel  # it takes seconds to import

        self.compute = compute
        self.batch_size = 32768 if compute.on_gpu else 1536  # in tokens
        self.tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self.tokenizer.no_truncation()
        self.tokenizer.no_padding()
        self.tokenizer.encode_special_tokens = True  # a "[SEP]" that someone typed is text
        self.network = load_pretrained(BertModel, folder, add_pooling_layer=False).to(compute.device, compute.dtype)

    @torch.inference_mode()
    def __call__(self, texts: Sequence[Text], *, syntax: bool = False) -> list[EncodedText]:
        """Encode texts of any length: one that is too long for BERT goes through it in consecutive windows."""
        encodings = self.tokenizer.encode_batch([text.string for text in texts], add_special_tokens=False)
        pieces = [encoding.ids or [self.tokenizer.token_to_id("[UNK]") or 0] for encoding in encodings]
        starts = list(accumulate(map(len, pieces), initial=0))
        tokens, middle = self._run(pieces, starts, syntax)
        aligned = [_align(text, encoding) for text, encoding in zip(texts, encodings, strict=True)]
        words = _pool_words(middle, aligned, starts) if syntax and texts else [None] * len(texts)
        return [
            EncodedText(text, tokens[starts[i] : starts[i + 1]], aligned[i], words[i]) for i, text in enumerate(texts)
        ]

    def _run(self, pieces: list[list[int]], starts: list[int], syntax: bool) -> tuple[NDArray[np.float16], Tensor]:
        """The features of all pieces, end to end: the last layers' and, if asked for, the middle layers'."""
        config, device = self.network.config, self.compute.device
        size = config.max_position_embeddings - 2
        windows = [
            (start + offset, ids[offset : offset + size])
            for start, ids in zip(starts, pieces, strict=False)
            for offset in range(0, len(ids), size)
        ]
        first, last = self.tokenizer.token_to_id("[CLS]"), self.tokenizer.token_to_id("[SEP]")
        tokens = torch.empty(starts[-1], config.hidden_size, dtype=torch.float16, device=device)
        middle = tokens.new_empty(starts[-1] if syntax else 0, len(SYNTAX_LAYERS) * config.hidden_size)
        for batch in by_length([len(ids) + 2 for _, ids in windows], self.batch_size):
            rows = [windows[index] for index in batch]
            ids = pad_sequence([torch.tensor([first, *row, last]) for _, row in rows], batch_first=True).to(device)
            lengths = torch.tensor([len(row) for _, row in rows], device=device)[:, None]
            column = torch.arange(ids.shape[1], device=device)
            output = self.network(input_ids=ids, attention_mask=column < lengths + 2, output_hidden_states=True)
            real = (column > 0) & (column <= lengths)
            target = (torch.tensor([start for start, _ in rows], device=device)[:, None] + column - 1)[real]
            layers = output.hidden_states
            tokens[target] = torch.stack(layers[-4:]).sum(0, dtype=torch.float32)[real].half()
            if syntax:
                groups = [torch.stack(layers[group]).mean(0, dtype=torch.float32)[real] for group in SYNTAX_LAYERS]
                middle[target] = torch.cat(groups, -1).half()
        return tokens.cpu().numpy(), middle


def _align(text: Text, encoding: Encoding) -> NDArray[np.int32]:
    """The pieces that overlap each word. A word that the tokenizer dropped (a control character) gets a neighbour."""
    starts, ends = zip(*encoding.offsets or [(0, 0)], strict=True)
    aligned = []
    for start, end in text.spans:
        first = min(bisect_right(ends, start), len(ends) - 1)
        aligned.append((first, max(bisect_left(starts, end), first + 1)))
    return np.array(aligned, np.int32).reshape(-1, 2)


def _pool_words(features: Tensor, aligned: list[NDArray[np.int32]], starts: list[int]) -> Sequence[Tensor]:
    """The mean of each word's pieces, text by text."""
    spans = np.concatenate([words + start for words, start in zip(aligned, starts, strict=False)]).astype(np.int64)
    counts = spans[:, 1] - spans[:, 0]
    offsets = counts.cumsum() - counts
    members = np.repeat(spans[:, 0] - offsets, counts) + np.arange(counts.sum())
    device = features.device
    pooled = functional.embedding_bag(
        torch.as_tensor(members, device=device), features, torch.as_tensor(offsets, device=device)
    )
    return pooled.split([len(words) for words in aligned])
