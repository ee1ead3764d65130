"""The files of weights that a run needs, and the stages' keys, which their digests go into."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce
from importlib.util import find_spec
from pathlib import Path

from livlr.extractors import checkpoints
from livlr.extractors.checkpoints import BUILTIN_LABELLER, Checkpoint, obtain
from livlr.extractors.errors import LivlrError
from livlr.extractors.roles.allennlp_engine import engine_python
from livlr.pipeline.config.schema import Config
from livlr.pipeline.store.keys import file_digests, key_of

VERSIONS = {"decoding": 1, "appearance": 1, "objects": 1, "tokens": 1, "roles": 1, "train": 1, "evaluate": 1}
"""Raise a stage's version whenever the same inputs would give a different result."""


def needed_checkpoints(config: Config, stages: list[str]) -> dict[str, Checkpoint]:
    """By the setting that takes a local copy."""
    needed: dict[str, Checkpoint] = {}
    if "appearance" in stages:
        needed["appearance.weights"] = checkpoints.RESNETS[config.appearance.model]
    if "objects" in stages and config.objects.model == "detr":
        needed["objects.weights"] = checkpoints.DETR
    elif "objects" in stages:
        needed |= {"objects.weights": checkpoints.BOTTOM_UP, "objects.class_names": checkpoints.CLASS_NAMES}
        if config.objects.detectron2_config is None:
            needed["objects.attribute_names"] = checkpoints.ATTRIBUTE_NAMES
    if "tokens" in stages:
        needed["tokens.weights"] = checkpoints.BERT
    if "roles" in stages and config.roles.model == "allennlp":
        needed["roles.weights"] = checkpoints.ALLENNLP_SRL
    return needed


def local_copy(config: Config, setting: str) -> Path | None:
    return reduce(getattr, setting.split("."), config)  # type: ignore[return-value]


@dataclass(frozen=True)
class Weights:
    """Both by the setting that takes a local copy."""

    paths: dict[str, Path]
    digests: dict[str, list[str]]


def find_weights(config: Config, stages: list[str] | None = None) -> Weights:
    """Fetch and check all that the stages need, before anything is computed.

    One error names everything that is missing.
    """
    stages = config.stages if stages is None else stages
    weights, missing = Weights({}, {}), []
    for setting, checkpoint in needed_checkpoints(config, stages).items():
        local = local_copy(config, setting)
        try:
            path = weights.paths[setting] = obtain(checkpoint, local, setting)
            digests = weights.digests[setting] = _digests(checkpoint.files(path))
            if local is None and not digests[0].startswith(checkpoint.sha256):
                raise LivlrError(
                    f"{checkpoint.files(path)[0].resolve()} is not the published file. "
                    "Delete it, and it is fetched again."
                )
        except LivlrError as error:
            missing.append(str(error))
    if missing:
        is_lite = (config.appearance.model, config.objects.model, config.roles.model) == ("resnet50", "detr", "builtin")
        raise LivlrError(
            "\n".join(
                missing + ["Or use --preset lite, whose smaller networks all come from Hugging Face."] * (not is_lite)
            )
        )
    if "objects" in stages and config.objects.engine == "detectron2" and not find_spec("detectron2"):
        raise LivlrError(
            'objects.engine = "detectron2" needs Detectron2 0.6 in this environment; conda-forge has it. '
            'The "native" engine needs nothing.'
        )
    if "roles" in stages and config.roles.engine == "allennlp":
        engine_python(config.roles.python)
    return weights


def _digests(files: list[Path]) -> list[str]:
    digests = file_digests(files)
    for file, digest in zip(files, digests, strict=True):
        if isinstance(digest, OSError):
            raise LivlrError(f"{file} cannot be read: {digest.strerror}.")
    return list(map(str, digests))


def stage_settings(config: Config, weights: Weights) -> dict[str, dict[str, object]]:
    """All that decides each feature stage's output, which is what its key is made of. No path is among it."""
    frames = {"frames.count": config.frames.count, "decoding": VERSIONS["decoding"]}
    unread = {"weights", "class_names", "attribute_names", "detectron2_config"}
    unread |= {"engine", "proposals", "nms"} if config.objects.model == "detr" else set()
    objects = {f"objects.{name}": value for name, value in config.objects.model_dump(exclude=unread).items()}
    if own := config.objects.detectron2_config:
        objects["objects.detectron2_config"] = _detectron2_settings(own)
    roles = {
        "roles.model": config.roles.model,
        "roles.engine": config.roles.engine,
        "labeller": _digests([BUILTIN_LABELLER]),
    }

    described: dict[str, dict[str, object]] = {}
    own_settings: dict[str, Mapping[str, object]] = {
        "appearance": frames | {"appearance.model": config.appearance.model},
        "objects": frames | objects,
        "tokens": {},
        "roles": roles,
    }
    for stage in config.stages:
        digests = {setting: value for setting, value in weights.digests.items() if setting.startswith(stage)}
        described[stage] = {"version": VERSIONS[stage], "precision": config.precision, **own_settings[stage], **digests}
    if "roles" in described:
        described["roles"]["tokens"] = key_of("tokens", described["tokens"])
    return described


def _detectron2_settings(file: Path) -> str:
    """A digest of the file together with the files that it builds on."""
    from detectron2.config import CfgNode

    try:
        return key_of(CfgNode.load_yaml_with_base(str(file)))
    except Exception as error:  # the file system's, YAML's and yacs's
        raise LivlrError(f"objects.detectron2_config: {file} cannot be read ({error}).") from error
