import itertools

import numpy as np
import pytest
import standins
import torch
from hypothesis import given
from hypothesis import strategies as st

from livlr.extractors.batching import by_length
from livlr.extractors.bert import Bert
from livlr.extractors.checkpoints import BUILTIN_LABELLER
from livlr.extractors.compute import Compute
from livlr.extractors.roles.builtin import BuiltinLabeller
from livlr.extractors.roles.frames import Frame, Span
from livlr.extractors.roles.viterbi import best_tags
from livlr.extractors.words import Text, passages

CPU = Compute.choose("cpu", "float32")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return standins.bert(tmp_path_factory.mktemp("bert"))


@pytest.fixture(scope="module")
def bert(folder):
    return Bert(folder, CPU)


def test_words_follow_treebank_conventions():
    assert Text.of("The dog's owner doesn't pay $3.50, café!").words == [
        "The",
        "dog",
        "'s",
        "owner",
        "does",
        "n't",
        "pay",
        "$",
        "3.50",
        ",",
        "café",
        "!",
    ]


@given(st.lists(st.tuples(st.sampled_from(["a", "."]), st.integers(0, 9))), st.integers(1, 20))
def test_passages_cover_every_word_once_within_the_limit(pairs, limit):
    words, costs = [word for word, _ in pairs], [cost for _, cost in pairs]
    runs = passages(words, costs, limit)
    assert [index for run in runs for index in run] == list(range(len(words)))
    assert all(len(run) == 1 or 0 <= sum(costs[index] for index in run) <= limit for run in runs)


def test_passages_end_with_a_sentence_where_they_can():
    assert passages(list("ab.cde"), [1] * 6, 4) == [range(3), range(3, 6)]


@given(st.lists(st.integers(1, 50)), st.integers(50, 200))
def test_batches_hold_each_index_once_within_the_budget(lengths, budget):
    batches = list(by_length(lengths, budget))
    assert sorted(itertools.chain(*batches)) == list(range(len(lengths)))
    assert all(len(batch) * max(lengths[i] for i in batch) <= budget for batch in batches)


def test_tokens_are_the_last_four_layers_whatever_the_companions(bert):
    texts = [Text.of(text) for text in ("a dog runs", "what colour is the cat", "what colour is the big cat", "it")]
    for encoded in bert(texts):
        ids = torch.tensor([bert.tokenizer.encode(encoded.text.string).ids])
        expected = sum(bert.network(ids, output_hidden_states=True).hidden_states[-4:])[0, 1:-1]
        np.testing.assert_allclose(encoded.tokens, expected, atol=0.02)


def test_words_are_aligned_with_their_pieces(bert):
    (encoded,) = bert([Text.of("a dogs, cat")], syntax=True)
    assert encoded.word_pieces.tolist() == [[0, 1], [1, 3], [3, 4], [4, 5]]
    assert encoded.syntax.shape == (4, 1536)


@given(st.text(max_size=12))
def test_any_text_has_a_token_and_every_word_a_piece(bert, string):
    (encoded,) = bert([Text.of(string)], syntax=True)
    assert len(encoded.tokens) > 0
    assert all(0 <= start < end <= len(encoded.tokens) for start, end in encoded.word_pieces)


def test_a_text_past_berts_length_is_neither_cut_nor_a_crash(bert):
    (encoded,) = bert([Text.of("a dog runs . " * 160)], syntax=True)
    assert len(encoded.tokens) == 640
    frames = BuiltinLabeller(BUILTIN_LABELLER, CPU)([encoded], [[2, 638]])[0]
    assert [(len(frame.tags), frame.tags.index("B-V")) for frame in frames] == [(640, 2), (640, 638)]


@given(st.integers(0, 1000), st.integers(1, 4))
def test_viterbi_finds_the_best_valid_path(seed, length):
    labels = ["I-A", "O", "B-B", "B-A", "I-B", "B-C"]
    scores = torch.randn(1, 5, len(labels), generator=torch.Generator().manual_seed(seed))

    def valid(path):
        tags = ["O", *(labels[index] for index in path)]
        return all(not tag.startswith("I-") or before[2:] == tag[2:] for before, tag in itertools.pairwise(tags))

    paths = filter(valid, itertools.product(range(len(labels)), repeat=length))
    table = scores[0].tolist()
    best = max(paths, key=lambda path: sum(table[step][tag] for step, tag in enumerate(path)))
    assert tuple(best_tags(scores, torch.tensor([length]), labels)[0, :length].tolist()) == best


def test_viterbi_rounds_and_breaks_ties_as_allennlp_does():
    scores, length = torch.tensor([[[0.499, 0.501]]]), torch.tensor([1])
    assert best_tags(scores, length, ["O", "B-A"]).item() == 1
    assert best_tags(scores, length, ["O", "B-A"], start=100000.0).item() == 0


def test_an_i_tag_that_continues_nothing_starts_a_span():
    frame = Frame(2, ("I-ARG0", "I-ARG0", "B-V", "I-ARG1", "O", "I-ARG1", "B-ARG1"))
    assert frame.spans() == [
        Span("ARG0", 0, 2),
        Span("V", 2, 3),
        Span("ARG1", 3, 4),
        Span("ARG1", 5, 6),
        Span("ARG1", 6, 7),
    ]


def test_the_shipped_labeller_is_within_its_size():
    assert BUILTIN_LABELLER.stat().st_size <= 8e6


@pytest.mark.gpu
def test_the_gpu_agrees_with_the_cpu(folder, bert):
    gpu, texts = Compute.choose("cuda"), [Text.of("a dog runs"), Text.of("the man sleeps")]
    found = Bert(folder, gpu)(texts, syntax=True)
    for ours, expected in zip(found, bert(texts), strict=True):
        assert (
            torch.cosine_similarity(torch.tensor(ours.tokens).float(), torch.tensor(expected.tokens).float()).min()
            > 0.99
        )
    assert [frames[0].tags[2] for frames in BuiltinLabeller(BUILTIN_LABELLER, gpu)(found, [[2], [2]])] == ["B-V", "B-V"]
