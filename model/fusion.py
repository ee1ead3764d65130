"""Question attention, and the four ways to integrate the streams into one vector (Table IV)."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from livlr.model.architecture import VISUAL, Architecture
from livlr.model.graphs import GraphLayer, all_pairs
from livlr.model.layers import Projection, masked_mean, take


class QuestionAttention(nn.Module):
    """Eq. 11: a stream's nodes are the queries, and the question's tokens the keys and values."""

    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        self.heads = shape.heads
        self.query = nn.Linear(shape.width, shape.width)
        self.key_value = nn.Linear(shape.width, 2 * shape.width, bias=False)
        self.output = nn.Linear(shape.width, shape.width)

    def forward(self, queries: Tensor, tokens: Tensor, index: Tensor, mask: Tensor) -> Tensor:
        """`queries` [B, n, d] have been through `self.query`, once a video.

        `index` [B, T] picks from `tokens` [P, d].
        """
        parts = (queries, *take(self.key_value(tokens), index).chunk(2, -1))
        query, key, value = (part.unflatten(-1, (self.heads, -1)).transpose(1, 2) for part in parts)
        if query.is_cuda:
            mixed = functional.scaled_dot_product_attention(query, key, value, mask[:, None, None])
        else:  # for so few keys the CPU's fused kernel is several times slower than this
            scores = (key / math.sqrt(key.shape[-1]) @ query.mT).masked_fill_(~mask[:, None, :, None], -torch.inf)
            mixed = scores.softmax(-2).mT @ value
        return self.output(mixed.transpose(1, 2).flatten(2))


class GraphFusion(nn.Module):
    """DaVL (eq. 12 and 13): one learned, undirected graph over all nodes. Without the index embedding, a plain GCN."""

    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        diverse = shape.fusion == "davl"
        self.index = nn.Parameter(1 + 0.5 * torch.randn(len(shape.streams), shape.width)) if diverse else None
        self.graph = GraphLayer(shape, learned=True, undirected=True)

    def forward(self, streams: list[Tensor], masks: list[Tensor]) -> Tensor:
        if self.index is not None:
            streams = [nodes * index.to(nodes) for nodes, index in zip(streams, self.index, strict=True)]
        mask = torch.cat(masks, 1)
        return masked_mean(self.graph(torch.cat(streams, 1), all_pairs(mask)), mask)


class CoAttention(nn.Module):
    """Visual and linguistic nodes attend to each other, and each side is pooled.

    A side that is alone attends to itself.
    """

    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        self.is_visual = [stream in VISUAL for stream in shape.streams]
        self.graph = GraphLayer(shape)

    def forward(self, streams: list[Tensor], masks: list[Tensor]) -> Tensor:
        mask = torch.cat(masks, 1)
        visual = torch.cat([torch.full_like(own, side) for own, side in zip(masks, self.is_visual, strict=True)], 1)
        across = all_pairs(mask) & (visual[:, :, None] != visual[:, None, :])
        nodes = self.graph(torch.cat(streams, 1), across.where(across.any(-1, keepdim=True), all_pairs(mask)))
        return masked_mean(nodes, mask & visual) + masked_mean(nodes, mask & ~visual)


class Concatenation(nn.Module):
    """Each stream's mean, joined and projected."""

    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        self.project = Projection(len(shape.streams) * shape.width, shape.width, shape.dropout)

    def forward(self, streams: list[Tensor], masks: list[Tensor]) -> Tensor:
        return self.project(torch.cat(list(map(masked_mean, streams, masks)), -1))


FUSIONS = {"davl": GraphFusion, "gcn": GraphFusion, "coattention": CoAttention, "concat": Concatenation}
