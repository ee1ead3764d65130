"""The visual and linguistic encoders: everything that is computed before the question is known."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from livlr.model.architecture import ROLES, Architecture, Sizes, Stream
from livlr.model.graphs import EDGE_TYPES, NO_EDGE, all_pairs, encoder_graph, spatial_edges
from livlr.model.inputs import Objects, Sentences
from livlr.model.layers import BiLstm, Dropout, Projection, Standardiser, masked_mean, normalise, take
from livlr.model.summary import time_waves


@dataclass(frozen=True)
class Details:
    """What a stream's nodes were pooled from: frames, objects, tokens or role nodes. `plus` attends to them."""

    items: Tensor  # [groups, L, d]
    mask: Tensor  # [groups, L]
    owner: Tensor  # [groups, L], the stream's node that each belongs to
    words: Tensor | None = None  # [groups, L], for tokens

    @classmethod
    def of(cls, items: Tensor, mask: Tensor) -> "Details":
        """From [groups, nodes, items a node, d]."""
        owner = torch.arange(mask.shape[1], device=mask.device)[:, None].expand_as(mask)
        return cls(items.flatten(1, 2), mask.flatten(1), owner.flatten(1))


@dataclass(frozen=True)
class Nodes:
    """One stream: a node for each frame of each clip, or for each sentence of each set."""

    nodes: Tensor  # [groups, n, d]
    mask: Tensor  # [groups, n]
    details: Details | None
    frames: Tensor | None = None  # [V, F, 2048], what `plus` sums up over the clip


class FramePosition(nn.Module):
    """Scales and shifts nodes by when their frame was shown. With a shift alone, a mean would forget the order."""

    WAVES = 4

    def __init__(self, width: int) -> None:
        super().__init__()
        self.film = nn.Linear(self.WAVES, 2 * width, bias=False)
        nn.init.normal_(self.film.weight, std=0.2)

    def forward(self, nodes: Tensor) -> Tensor:
        """For [V, F, nodes a frame, d]."""
        scale, shift = self.film(time_waves(nodes.shape[1], self.WAVES, nodes.device))[:, None].chunk(2, -1)
        return torch.addcmul(shift, nodes, 1 + scale)


class ImageEncoder(nn.Module):
    def __init__(self, shape: Architecture, sizes: Sizes) -> None:
        super().__init__()
        self.standardise = Standardiser(sizes.appearance, shape.standardise)
        self.project = Projection(sizes.appearance, shape.width, shape.dropout)
        self.position = FramePosition(shape.width) if shape.frame_position else nn.Identity()

    def forward(self, appearance: Tensor) -> Nodes:
        features = self.standardise(appearance)
        frames = self.position(self.project(features)[:, :, None])
        mask = torch.ones(frames.shape[:3], dtype=torch.bool, device=frames.device)
        return Nodes(frames.squeeze(2), mask.squeeze(2), Details.of(frames, mask), features)


class ObjectEncoder(nn.Module):
    """Each frame's spatial graph (eq. 4 and 6) and semantic graph (eq. 5 and 7), pooled and summed."""

    def __init__(self, shape: Architecture, sizes: Sizes) -> None:
        super().__init__()
        width = shape.width
        self.reading, self.summary = shape.reading, shape.summary
        self.standardise = Standardiser(sizes.objects, shape.standardise)
        self.feature = Projection(sizes.objects, width, shape.dropout)
        self.box = Projection(6, width, shape.dropout)
        self.phrase = Projection(sizes.tokens, width, 0.0)
        self.phrase_dropout = Dropout(shape.dropout)
        self.spatial_node = nn.Linear(2 * width, width)
        self.semantic_node = nn.Linear(2 * width, width)
        # Eq. 6 adds this scalar to every element of a message, where the LayerNorm would take it out again.
        # It is added to the edge's score instead.
        self.edge_bias = nn.Parameter(torch.zeros(EDGE_TYPES)) if shape.graphs else None
        self.spatial = encoder_graph(shape)
        self.semantic = encoder_graph(shape, learned=True)
        self.position = FramePosition(width) if shape.frame_position else nn.Identity()

    def forward(self, objects: Objects) -> Nodes:
        boxes, pairs = objects.boxes, all_pairs(objects.mask)
        features = self.standardise(objects.features)
        feature = self.feature(features)
        box = self.box(torch.cat([boxes, boxes[..., 2:] - boxes[..., :2]], -1))
        phrase = self.phrase_dropout(take(self.phrase(normalise(objects.phrases)), objects.phrase))

        types = spatial_edges(boxes, objects.frame_size[:, None])
        bias = None if self.edge_bias is None else take(self.edge_bias, types.clamp(min=0))
        spatial = self.spatial(self.spatial_node(torch.cat([feature, box], -1)), pairs & (types != NO_EDGE), bias)
        semantic = self.semantic(self.semantic_node(torch.cat([feature, phrase], -1)), pairs)
        nodes = self.position(spatial + semantic)
        details = Details.of(nodes, objects.mask) if self.reading else None
        frames = masked_mean(features, objects.mask * objects.scores) if self.summary else None
        return Nodes(masked_mean(nodes, objects.mask), objects.mask.any(-1), details, frames)


class LinguisticEncoder(nn.Module):
    """Each sentence's role graph (eq. 8 to 10). Its event node is the sentence stream, and the rest the role stream."""

    def __init__(self, shape: Architecture, sizes: Sizes) -> None:
        super().__init__()
        self.shape = shape
        self.has_event = "sentence" in shape.streams or shape.graphs
        if self.has_event:
            self.token = Projection(sizes.tokens, shape.width, shape.dropout)
            self.event = BiLstm(shape.width)
        if "role" in shape.streams:
            self.span = Projection(sizes.tokens, shape.width, shape.dropout)
            self.role = nn.Parameter(1 + 0.1 * torch.randn(len(ROLES), shape.width))
            self.graph = encoder_graph(shape)

    def forward(self, sentences: Sentences) -> dict[Stream, Nodes]:
        texts, graphs, sets = sentences.texts, sentences.graphs, sentences.sets
        raw = normalise(texts.tokens)
        if self.has_event:
            tokens = self.token(raw)
            event = self.event(tokens, texts)
        streams: dict[Stream, Nodes] = {}
        if "role" in self.shape.streams:
            assert graphs is not None
            spans = self.span(functional.embedding_bag(graphs.members, raw, graphs.starts))
            local = take(spans * take(self.role, graphs.roles).to(spans), graphs.index)
            first = event[:, None].to(local) if self.has_event else torch.zeros_like(local[:, :1])
            updated = self.graph(torch.cat([first, local], 1), graphs.edges)
            event, local = updated[:, 0], updated[:, 1:]
            details = None
            if self.shape.reading:
                details = Details.of(take(local, sets), graphs.mask[sets] & sentences.mask[..., None])
            streams["role"] = Nodes(take(masked_mean(local, graphs.mask), sets), sentences.mask, details)
        if "sentence" in self.shape.streams:
            details = None
            if self.shape.reading:
                words = texts.words[sentences.tokens] * sentences.token_mask
                details = Details(take(tokens, sentences.tokens), sentences.token_mask, sentences.token_owner, words)
            streams["sentence"] = Nodes(take(event, sets), sentences.mask, details)
        return streams
