"""The graph layer that all four graphs use, and the spatial graph's edges."""

import math

import torch
from torch import Tensor, nn

from livlr.model.architecture import Architecture
from livlr.model.layers import Dropout, masked_softmax

CONTAINS, INSIDE, OVERLAPS, FIRST_DIRECTION = range(4)
EDGE_TYPES = FIRST_DIRECTION + 8
NO_EDGE = -1


class GraphLayer(nn.Module):
    """Eq. 2 and 3: v_i <- LayerNorm(v_i + Dropout(sum_j a_ij W v_j)), where a is a softmax over i's neighbours.

    With `learned`, the scores also choose the edges (eq. 7): each node keeps its best few of those allowed.
    """

    def __init__(self, shape: Architecture, *, learned: bool = False, undirected: bool = False) -> None:
        super().__init__()
        self.neighbours = shape.neighbours if learned else None
        self.undirected = undirected
        self.query, self.key, self.message = (nn.Linear(shape.width, shape.width, bias=False) for _ in range(3))
        self.dropout = Dropout(shape.dropout)
        self.norm = nn.LayerNorm(shape.width)

    def forward(self, nodes: Tensor, edges: Tensor, bias: Tensor | None = None) -> Tensor:
        """Update [..., n, d] nodes. `edges[..., i, j]` lets j send to i, and `bias` is added to that edge's score."""
        # (V W1)(V W2)^T = V (W1 W2^T) V^T, which projects the nodes once where the left side does it twice.
        bilinear = self.query.weight.T @ self.key.weight / math.sqrt(nodes.shape[-1])
        scores = nodes @ bilinear @ nodes.mT
        if bias is not None:
            scores = scores + bias
        if self.neighbours is not None:
            best = (
                scores.detach()
                .masked_fill(~edges, -torch.inf)
                .topk(min(self.neighbours, nodes.shape[-2]), sorted=False)
            )
            kept = torch.zeros_like(edges).scatter_(-1, best.indices, True)
            edges = edges & (kept | kept.mT if self.undirected else kept)
        return self.norm(nodes + self.dropout(masked_softmax(scores, edges) @ self.message(nodes)))


class NodeLayers(nn.Module):
    """What stands in for an encoder's graph in Table VII: two linear layers, and no messages."""

    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        width = shape.width
        self.layers = nn.Sequential(
            nn.Linear(width, width), nn.ReLU(), Dropout(shape.dropout), nn.Linear(width, width), nn.LayerNorm(width)
        )

    def forward(self, nodes: Tensor, edges: Tensor, bias: Tensor | None = None) -> Tensor:
        return self.layers(nodes)


def encoder_graph(shape: Architecture, *, learned: bool = False) -> nn.Module:
    return GraphLayer(shape, learned=learned) if shape.graphs else NodeLayers(shape)


def all_pairs(mask: Tensor) -> Tensor:
    return mask[..., :, None] & mask[..., None, :]


def spatial_edges(boxes: Tensor, frame_size: Tensor) -> Tensor:
    """The type of the edge from box i to box j, or NO_EDGE: [..., K, 4] fractions and [..., 2] sizes to [..., K, K]."""
    size = frame_size.float()[..., None, :]
    low, high = boxes[..., :2].float() * size, boxes[..., 2:].float() * size
    low_i, low_j, high_i, high_j = low.unsqueeze(-2), low.unsqueeze(-3), high.unsqueeze(-2), high.unsqueeze(-3)
    covers = ((low_i <= low_j) & (high_i >= high_j)).all(-1)
    shared = (high_i.minimum(high_j) - low_i.maximum(low_j)).clamp(min=0).prod(-1)
    union = (high_i - low_i).prod(-1) + (high_j - low_j).prod(-1) - shared
    dx, dy = (((low_j + high_j) - (low_i + high_i)) / 2).unbind(-1)

    types = FIRST_DIRECTION + (torch.atan2(dy, dx) / (math.pi / 4)).round().long() % 8
    # Each pair is judged once and mirrored, so that reversed edges are opposite even when the centres coincide.
    above_diagonal = torch.ones_like(covers).triu(1)
    types = types.where(above_diagonal, FIRST_DIRECTION + (types.mT - FIRST_DIRECTION + 4) % 8)
    types = types.masked_fill(torch.hypot(dx, dy) >= size.norm(dim=-1, keepdim=True) / 2, NO_EDGE)
    types = types.masked_fill(2 * shared >= union, OVERLAPS)
    types = types.masked_fill(covers & ~covers.mT, CONTAINS).masked_fill(covers.mT & ~covers, INSIDE)
    return types.masked_fill(~(above_diagonal | above_diagonal.mT), NO_EDGE)
