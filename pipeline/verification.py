"""Each extractor on an example whose right result has been published, so that wrong weights show within a minute."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torchvision.models import ResNet50_Weights
from torchvision.ops import box_iou

from livlr.extractors.checkpoints import Download, obtain
from livlr.extractors.errors import LivlrError
from livlr.extractors.images import Images
from livlr.extractors.objects.bottom_up import BottomUp, preprocess
from livlr.extractors.pretrained import read_state
from livlr.extractors.roles.frames import Span
from livlr.extractors.words import Text
from livlr.pipeline.config.loading import with_overrides
from livlr.pipeline.config.schema import Config
from livlr.pipeline.stages.networks import Networks
from livlr.pipeline.stages.weights import find_weights
from livlr.pipeline.video.folders import read_image

HORSE = Download(
    "horse-photograph",
    "https://raw.githubusercontent.com/airsplay/py-bottom-up-attention/85ec9b7/demo/data/images/input.jpg",
    "cb5afca9304177a472d98045a48c8cf00a07a1cfc3a960cb57777d0d6ee798a2",
)
HORSE_BOX = (169.3, 214.3, 485.1, 469.8)
GIVEN_BOXES = {
    "horse": (173.33, 215.15, 486.72, 473.73),
    "pole": (588.96, 0, 639.09, 369.98),
    "hat": (281.71, 162.75, 329.04, 195.57),
}
PUBLISHED_DETECTOR = ("objects.short_side=800", "objects.long_side=1333", "objects.nms=0.5", "objects.proposals=300")

# AllenNLP's published frames for its 2020.12.15 archive: each predicate's arguments, by first and last word.
PUBLISHED_ROLES = {
    "If you liked the music we were playing last night , you will absolutely love what we 're playing tomorrow !": {
        2: "ARG0 1 1, ARG1 3 9",
        7: "ARG1 3 4, ARG0 5 5, ARGM-TMP 8 9",
        14: "ARGM-ADV 0 9, ARG0 11 11, ARGM-MOD 12 12, ARGM-ADV 13 13, ARG1 15 19",
        18: "ARG1 15 15, ARG0 16 16, ARGM-TMP 19 19",
    },
    "Did Bob really think he could prepare a meal for 50 people in only a few hours ?": {
        3: "ARG0 1 1, ARGM-ADV 2 2, ARG1 4 16",
        6: "ARG0 4 4, ARGM-MOD 5 5, ARG1 7 11, ARGM-TMP 12 16",
    },
    "Mrs. and Mr. Tomaso went to Europe for vacation and visited Paris and first went to visit the Eiffel Tower .": {
        4: "ARG0 0 3, ARG4 5 6, ARGM-PRP 7 8",
        10: "ARG0 0 3, ARG1 11 11",
        14: "ARG0 0 3, ARGM-TMP 13 13, ARG1 15 19",
        16: "ARG0 0 3, ARG1 17 19",
    },
}
LEAST_COSINE = 0.99


@dataclass(frozen=True)
class Check:
    name: str
    passed: bool
    found: str


def verify_extractors(config: Config, image: Path | None) -> Iterator[Check]:
    if config.objects.model == "bottom-up":
        config = with_overrides(config, PUBLISHED_DETECTOR)
    weights = find_weights(config)
    exact, fast = Networks(with_overrides(config, ["precision=float32"]), weights), Networks(config, weights)
    versions = [exact] if fast.compute == exact.compute else [exact, fast]
    texts = [Text.pre_split(sentence) for sentence in PUBLISHED_ROLES]
    if "roles" in config.stages:
        yield from (_roles(networks, texts) for networks in versions)
    yield from _agreement("tokens", versions, lambda own: np.concatenate([text.tokens for text in own.tokens(texts)]))
    if not config.model.sees:
        return
    try:
        picture = read_image(image or obtain(HORSE, None, "image"))[None]
    except LivlrError as error:
        yield Check(
            "the visual extractors",
            False,
            f"not checked. {str(error).splitlines()[0]} Give a copy of the photograph with --image.",
        )
        return
    if "appearance" in config.stages:
        yield from (_appearance(networks, picture) for networks in versions)
        yield from _agreement("appearance", versions, lambda own: own.appearance(picture))
    if "objects" in config.stages:
        for networks in versions:
            yield from _objects(networks, picture)


def _agreement(stage: str, versions: list[Networks], run: Callable[[Networks], NDArray[Any]]) -> Iterator[Check]:
    if len(versions) == 2:
        exact, fast = (torch.from_numpy(run(networks)).float() for networks in versions)
        cosine = torch.cosine_similarity(exact, fast).min().item()
        yield Check(
            f"{stage}, {versions[1].compute} against float32",
            cosine >= LEAST_COSINE,
            f"the lowest cosine is {cosine:.4f}",
        )


def _roles(networks: Networks, texts: list[Text]) -> Check:
    found = networks.roles(networks.tokens(texts, syntax=True), [list(frames) for frames in PUBLISHED_ROLES.values()])
    same = total = 0
    for frames, published in zip(found, PUBLISHED_ROLES.values(), strict=True):
        for frame in frames:
            spans = {
                Span(role, int(first), int(last) + 1)
                for role, first, last in map(str.split, published[frame.predicate].split(","))
            }
            same, total = same + len(spans & set(frame.spans())), total + len(spans)
    # The built-in labeller is another model, so it can only be expected to come close.
    needed = total if networks.config.roles.model == "allennlp" else 0.7 * total
    return Check(f"roles, {networks.compute}", same >= needed, f"{same} of AllenNLP's {total} published arguments")


def _appearance(networks: Networks, picture: Images) -> Check:
    """With the file's own ImageNet classifier put back on, a horse or its tack should be among the five best
    classes.
    """
    state = read_state(networks.paths["appearance.weights"])
    logits = state["fc.weight"] @ torch.from_numpy(networks.appearance(picture)[0]) + state["fc.bias"]
    names = [ResNet50_Weights.DEFAULT.meta["categories"][index] for index in logits.topk(5).indices.tolist()]
    return Check(
        f"appearance, {networks.compute}",
        bool({"sorrel", "horse cart", "cowboy hat", "cowboy boot"} & set(names)),
        ", ".join(names),
    )


def _objects(networks: Networks, picture: Images) -> Iterator[Check]:
    detector, name = networks.objects, f"objects, {networks.compute}"
    (found,) = detector(picture)
    listing = (
        ", ".join(f"{phrase} {score:.2f}" for phrase, score in zip(found.phrases[:3], found.scores, strict=False))
        or "nothing"
    )
    if not isinstance(detector, BottomUp) or networks.config.objects.detectron2_config:
        yield Check(name, "horse" in found.classes, listing)
        return
    # With red and blue swapped the classes stay right and the horse turns grey, so the colour is part of the check.
    overlap = box_iou(torch.from_numpy(found.boxes[:1]), torch.tensor([HORSE_BOX])).sum().item()
    passed = found.phrases[:1] == ["brown horse"] and bool(found.scores[0] > 0.9) and overlap > 0.8
    yield Check(name, passed, f"{listing}; the first overlaps the published brown horse by {overlap:.2f}")
    with torch.inference_mode():
        device = networks.compute.device
        pixels = preprocess(
            torch.from_numpy(picture).permute(0, 3, 1, 2).to(device), detector.short_side, detector.long_side
        )
        boxes = torch.tensor(list(GIVEN_BOXES.values()), device=device) * pixels.shape[2] / picture.shape[1]
        classes = [
            detector.classes[index] for index in detector.engine(pixels, boxes)[0].logits[:, :-1].argmax(1).tolist()
        ]
    yield Check(
        f"{name}, given boxes (no anchors)",
        classes == list(GIVEN_BOXES),
        f"{', '.join(classes)}; published: {', '.join(GIVEN_BOXES)}",
    )
