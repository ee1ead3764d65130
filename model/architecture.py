"""Every choice that shapes the model. This module needs no torch, so that settings can be read without it."""

from dataclasses import dataclass
from typing import Any, Literal

Stream = Literal["image", "object", "sentence", "role"]
VISUAL: tuple[Stream, ...] = ("image", "object")
LINGUISTIC: tuple[Stream, ...] = ("sentence", "role")
ROLES = (
    *("V", "ARG1", "ARG0", "ARG2", "ARG3", "ARG4"),
    *("ARGM-LOC", "ARGM-MNR", "ARGM-TMP", "ARGM-DIR", "ARGM-ADV", "ARGM-PRP", "ARGM-PRD", "ARGM-COM", "ARGM-MOD"),
    "NOUN",
)


@dataclass(frozen=True, kw_only=True)
class Architecture:
    variant: Literal["paper", "plus"] = "paper"
    """Gives the other keys of this section their defaults: the model as published, or ours."""
    streams: tuple[Stream, ...] = VISUAL + LINGUISTIC
    """What the model reads. An unused stream's features are not extracted."""
    fusion: Literal["davl", "gcn", "coattention", "concat"] = "davl"
    """How the streams' nodes become one vector (Table IV)."""
    width: int = 512
    """d, the size of every node."""
    heads: int = 16
    """Heads of the question attention (Figure 3)."""
    neighbours: int = 5
    """Edges that each node keeps in a learned graph."""
    dropout: float = 0.5
    """Dropout in every projection and graph layer."""
    graphs: bool = True
    """If false, two linear layers replace each of the encoders' graphs (Table VII)."""
    residual: bool = False
    """Add each node back after it has attended to the question."""
    frame_position: bool = False
    """Tell each visual node when its frame was shown."""
    standardise: bool = False
    """Standardise each visual feature by its mean and spread over the training videos."""
    summary: bool = False
    """Give the head each visual feature's mean, spread and slow changes over the clip."""
    reading: bool = False
    """Let the question and each choice attend directly to frames, objects, tokens and roles."""
    matching: bool = False
    """With `reading`: steer attention by shared words, and favour answers that the attended words spell."""
    comparing: bool = False
    """Also score each choice by how its tokens compare with the text, the question and the other choices."""

    def __post_init__(self) -> None:
        if not self.streams or len(set(self.streams)) < len(self.streams):
            raise ValueError("streams must name at least one stream, and each only once")
        if min(self.width, self.heads, self.neighbours) < 1 or self.width % self.heads or self.width % 4:
            raise ValueError("width, heads and neighbours must be positive, and width a multiple of 4 and of heads")
        if not 0 <= self.dropout < 1:
            raise ValueError("dropout must be at least 0 and under 1")
        object.__setattr__(self, "streams", tuple(name for name in VISUAL + LINGUISTIC if name in self.streams))

    @classmethod
    def of(cls, variant: Literal["paper", "plus"], **changes: Any) -> "Architecture":
        return cls(variant=variant, **VARIANTS[variant] | changes)

    @property
    def sees(self) -> bool:
        return any(stream in VISUAL for stream in self.streams)

    @property
    def reads(self) -> bool:
        return any(stream in LINGUISTIC for stream in self.streams)


VARIANTS: dict[str, dict[str, Any]] = {
    "paper": {},
    "plus": {
        "width": 128,
        "heads": 4,
        "dropout": 0.2,
        "residual": True,
        "frame_position": True,
        "standardise": True,
        "summary": True,
        "reading": True,
        "matching": True,
        "comparing": True,
    },
}


@dataclass(frozen=True, kw_only=True)
class Sizes:
    """What the data decides."""

    answers: int
    """Length of the open-ended head's list; 0 for no such head."""
    choices: bool
    """Whether there is a multiple-choice head."""
    appearance: int = 2048
    objects: int = 2048
    tokens: int = 768
