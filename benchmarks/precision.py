"""How far a fast precision is from float32, on the lite preset's published weights and real frames and texts.

python benchmarks/precision.py bfloat16 SENTENCES.txt VIDEO...
"""

import sys
from pathlib import Path

import numpy as np
import torch
from torchvision.ops import box_iou

from livlr.extractors.words import Text
from livlr.pipeline.config.loading import load_config
from livlr.pipeline.stages.networks import Networks
from livlr.pipeline.stages.weights import find_weights
from livlr.pipeline.video.clips import Clip
from livlr.pipeline.video.decoding import sample_clip


def show_cosines(name: str, fast: list[np.ndarray], exact: list[np.ndarray]) -> None:
    cosines = torch.cosine_similarity(*(torch.from_numpy(np.concatenate(own)).float() for own in (fast, exact)))
    print(
        f"{name}: cosine {cosines.mean():.5f} on average and {cosines.min():.5f} at least, of {len(cosines):,}",
        flush=True,
    )


def main(precision: str, sentences: str, *videos: str) -> None:
    configs = [load_config("lite", None, [f"precision={own}"]) for own in (precision, "float32")]
    both = [Networks(config, find_weights(config)) for config in configs]
    texts = list(map(Text.of, Path(sentences).read_text(encoding="utf-8").splitlines()))
    encoded = [networks.tokens(texts, syntax=True) for networks in both]
    show_cosines("tokens", *([text.tokens for text in own] for own in encoded))

    fast, exact = (
        {
            (i, frame.predicate, *word)
            for i, frames in enumerate(networks.roles(own))
            for frame in frames
            for word in enumerate(frame.tags)
        }
        for networks, own in zip(both, encoded, strict=True)
    )
    print(f"roles: {len(fast & exact) / max(len(fast), len(exact)):.2%} of {len(exact):,} word tags agree", flush=True)

    clips = [sample_clip(Clip(Path(video)), 1).images for video in videos]
    show_cosines("appearance", *([networks.appearance(images) for images in clips] for networks in both))
    found = [[networks.objects(images)[0] for images in clips] for networks in both]
    pairs = [
        (one.features[box_iou(torch.tensor(other.boxes), torch.tensor(one.boxes)).argmax(1).numpy()], other.features)
        for one, other in zip(*found, strict=True)
        if len(one.boxes)
    ]
    show_cosines("objects, each against the nearest box", *map(list, zip(*pairs, strict=True)))


if __name__ == "__main__":
    main(*sys.argv[1:])
