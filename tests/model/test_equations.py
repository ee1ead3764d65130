"""Each equation against a slow, obvious loop."""

import math

import pytest
import torch
from batches import FRAMES, collate, example, small_model
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional
from torch.testing import assert_close

from livlr.model.architecture import Architecture
from livlr.model.graphs import CONTAINS, FIRST_DIRECTION, INSIDE, NO_EDGE, OVERLAPS, GraphLayer, spatial_edges
from livlr.model.layers import Dropout
from livlr.model.livlr import question_losses
from livlr.model.summary import moments

pytestmark = pytest.mark.usefixtures("exact")


def norm(raw):
    return functional.layer_norm(raw, raw.shape[-1:])


def mean(nodes):
    return torch.stack(list(nodes)).mean(0)


def slow_graph(layer, nodes, allowed, keep=None, undirected=False, bias=lambda i, j: 0):
    def score(i, j):
        return layer.query(nodes[i]) @ layer.key(nodes[j]) / math.sqrt(len(nodes[i])) + bias(i, j)

    everyone = range(len(nodes))
    chosen = [sorted((j for j in everyone if allowed(i, j)), key=lambda j: -score(i, j))[:keep] for i in everyone]
    updated = []
    for i in everyone:
        neighbours = [j for j in everyone if j in chosen[i] or (undirected and i in chosen[j])]
        total = sum(score(i, j).exp() for j in neighbours)
        updated.append(
            layer.norm(nodes[i] + sum(score(i, j).exp() / total * layer.message(nodes[j]) for j in neighbours))
        )
    return updated


def slow_edge(a, b, width=320, height=240):
    a, b = ([x1 * width, y1 * height, x2 * width, y2 * height] for x1, y1, x2, y2 in (a, b))

    def covers(outer, inner):
        return outer[0] <= inner[0] and outer[1] <= inner[1] and outer[2] >= inner[2] and outer[3] >= inner[3]

    if covers(a, b) != covers(b, a):
        return CONTAINS if covers(a, b) else INSIDE
    shared = max(0, min(a[2], b[2]) - max(a[0], b[0])) * max(0, min(a[3], b[3]) - max(a[1], b[1]))
    if shared / ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - shared) >= 0.5:
        return OVERLAPS
    dx, dy = (b[0] + b[2] - a[0] - a[2]) / 2, (b[1] + b[3] - a[1] - a[3]) / 2
    if math.hypot(dx, dy) >= math.hypot(width, height) / 2:
        return NO_EDGE
    return FIRST_DIRECTION + int((math.degrees(math.atan2(dy, dx)) + 22.5) % 360 // 45)


def slow_lstm(ours, tokens):
    half = tokens.shape[1] // 2
    both = nn.LSTM(2 * half, half, bidirectional=True)
    reverse = {f"{name}_reverse": value for name, value in ours.backwards.state_dict().items()}
    both.load_state_dict(ours.forwards.state_dict() | reverse)
    return both(tokens)[1][0].flatten()


def slow_objects(encoder, video, frame):
    real = [k for k, there in enumerate(video["mask"][frame]) if there]
    boxes = [video["boxes"][frame, k] for k in real]
    features = [encoder.feature(norm(video["features"][frame, k])) for k in real]
    places = [encoder.box(torch.stack([x1, y1, x2, y2, x2 - x1, y2 - y1])) for x1, y1, x2, y2 in boxes]
    phrases = [encoder.phrase(norm(video["phrases"][frame, k])) for k in real]

    def edge(i, j):
        return NO_EDGE if i == j else slow_edge(boxes[i].tolist(), boxes[j].tolist())

    spatial = [encoder.spatial_node(torch.cat(pair)) for pair in zip(features, places, strict=True)]
    semantic = [encoder.semantic_node(torch.cat(pair)) for pair in zip(features, phrases, strict=True)]
    spatial = slow_graph(
        encoder.spatial, spatial, lambda i, j: edge(i, j) != NO_EDGE, bias=lambda i, j: encoder.edge_bias[edge(i, j)]
    )
    return mean(spatial) + mean(slow_graph(encoder.semantic, semantic, lambda i, j: True, keep=5))


def slow_sentence(encoder, tokens):
    spans = [tokens[:1], *tokens[1:].split(2)] if len(tokens) > 1 else [tokens]
    nodes = [slow_lstm(encoder.event, encoder.token(norm(tokens)))]
    nodes += [encoder.span(norm(span).mean(0)) * encoder.role[role] for role, span in enumerate(spans)]
    event, *local = slow_graph(encoder.graph, nodes, lambda i, j: (i == 1) != (j == 1))
    return event, mean(local)


def slow_attention(block, node, tokens):
    keys, values = block.key_value(tokens).chunk(2, -1)
    heads = zip(
        block.query(node).chunk(block.heads), keys.chunk(block.heads, -1), values.chunk(block.heads, -1), strict=True
    )
    return block.output(torch.cat([(k @ q / math.sqrt(len(q))).softmax(0) @ v for q, k, v in heads]))


def slow_fusion(fusion, kind, streams):
    if kind == "concat":
        return fusion.project(torch.cat([mean(nodes) for nodes in streams]))
    nodes = [node * fusion.index[s] if kind == "davl" else node for s, own in enumerate(streams) for node in own]
    if kind != "coattention":
        return mean(slow_graph(fusion.graph, nodes, lambda i, j: True, keep=5, undirected=True))
    visual = len(streams[0]) + len(streams[1])
    nodes = slow_graph(fusion.graph, nodes, lambda i, j: (i < visual) != (j < visual))
    return mean(nodes[:visual]) + mean(nodes[visual:])


@pytest.mark.parametrize("choices", [0, 3])
@pytest.mark.parametrize("fusion", ["davl", "gcn", "coattention", "concat"])
@torch.no_grad()
def test_the_paper_model_matches_loops(fusion, choices):
    model, own = small_model("paper", fusion=fusion), example(choices=choices)
    model.objects.edge_bias.normal_()
    sentences = [slow_sentence(model.language, tokens) for tokens, _ in own.sentences]
    streams = {
        "image": [model.image.project(norm(frame)) for frame in own.video["appearance"]],
        "object": [slow_objects(model.objects, own.video, f) for f in range(FRAMES) if own.video["mask"][f].any()],
        "sentence": [event for event, _ in sentences],
        "role": [roles for _, roles in sentences],
    }
    tokens = model.token(norm(own.question[0]))
    attended = [
        [slow_attention(model.attention[name], node, tokens) for node in nodes] for name, nodes in streams.items()
    ]
    joint = torch.cat([slow_fusion(model.fusion, fusion, attended), slow_lstm(model.question, tokens)])
    if choices:
        candidates = [slow_lstm(model.choice, model.token(norm(raw))) for raw, _ in own.choices]
        expected = torch.cat([model.choice_head(torch.cat([joint, candidate])) for candidate in candidates])
    else:
        expected = model.open_head(joint)
    assert_close(model(*collate([own]))[0], expected.float())


def test_a_node_with_no_neighbours_gets_no_message():
    layer, nodes = GraphLayer(Architecture(width=16, dropout=0.0)), torch.randn(3, 16)
    assert_close(layer(nodes, torch.zeros(3, 3, dtype=torch.bool)), layer.norm(nodes))


def test_edge_types_match_a_loop_and_all_occur():
    torch.manual_seed(0)
    boxes = torch.rand(40, 2, 2).sort(1).values.flatten(1)
    expected = [[NO_EDGE if a is b else slow_edge(a, b) for b in rows] for rows in [boxes.tolist()] for a in rows]
    assert spatial_edges(boxes, torch.tensor([320, 240])).tolist() == expected
    assert {kind for row in expected for kind in row} == set(range(-1, 11))


@given(st.lists(st.integers(0, 4), min_size=8, max_size=8))
def test_a_reversed_edge_is_the_opposite_even_for_equal_centres_and_empty_boxes(corners):
    boxes = torch.tensor(corners).view(2, 2, 2).sort(1).values.flatten(1) / 4
    types = spatial_edges(boxes, torch.tensor([100, 100]))
    opposite = {NO_EDGE: NO_EDGE, CONTAINS: INSIDE, INSIDE: CONTAINS, OVERLAPS: OVERLAPS}
    opposite |= {FIRST_DIRECTION + k: FIRST_DIRECTION + (k + 4) % 8 for k in range(8)}
    assert types[1, 0] == opposite[int(types[0, 1])]


def test_the_hinge_is_summed_over_real_wrong_choices():
    scores = torch.tensor([[2.0, 1.5, 3.0, -torch.inf], [0.0, 5.0, 1.0, 4.5]])
    assert question_losses(scores, torch.tensor([0, 1]), choices=True).tolist() == [0.5 + 2.0, 0.5]


@torch.no_grad()
def test_word_matching_matches_a_loop():
    from livlr.model.reading import Probes

    matching = small_model().readers["sentence"].matching
    probe, words, owner = [3, 5, 0, 7], [3, 4, 5, 5, 1, 3, 0], [0, 0, 0, 1, 1, 2, 2]
    tokens = torch.randn(len(probe), 16)
    votes = matching.votes(tokens).view(len(probe), -1, matching.heads)
    expected = torch.zeros(matching.heads, len(words))
    for place in range(len(words)):
        for word, vote in zip(probe, votes, strict=True):
            hits = [
                other for other in range(len(words)) if word and words[other] == word and owner[other] == owner[place]
            ]
            expected[:, place] += bool(hits) * vote[-2] + sum(
                vote[place - hit + 2] for hit in hits if abs(place - hit) <= 2
            )
    probes = Probes(torch.zeros(1, 1, 16), tokens[None, None], torch.tensor([[probe]]))
    assert_close(matching(probes, torch.tensor([words]), torch.tensor([owner]), 3)[0][0, :, 0], expected)


@torch.no_grad()
def test_copying_raises_only_the_answers_that_were_attended_to():
    copying = small_model().copying
    weights = torch.tensor([0.5, 0.1, 0.1, 0.3]).expand(1, 4, 4)
    raised = copying(torch.randn(1, 16), weights, torch.tensor([[2, 4, 4, 77]]))[0]
    assert raised[1] > raised[3] > 0
    assert raised[[0, 2, 4]].tolist() == [0, 0, 0]


def test_dropout_drops_its_share_everywhere_and_keeps_the_mean():
    torch.manual_seed(0)
    dropped = Dropout(0.2)(torch.ones(20_001, 8))
    assert dropped.unique().tolist() == [0, 1.25]
    assert_close(dropped.mean(0), torch.ones(8), atol=0.02, rtol=0)


def test_a_clips_moments():
    frames, mask = torch.randn(1, 6, 3), torch.tensor([[True, True, False, True, True, True]])
    real = frames[mask]
    waves = [
        sum(math.cos(math.pi * k * (t + 0.5) / 6) * (frames[0, t] - real.mean(0)) for t in range(6) if mask[0, t]) / 6
        for k in (1, 2, 3)
    ]
    assert_close(moments(frames, mask)[0], torch.stack([real.mean(0), real.std(0, correction=0), *waves]))
