"""Settings from a preset, then a file, then `key=value` overrides."""

import difflib
import tomllib
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import tomli_w
from pydantic import ValidationError

from livlr.extractors.errors import LivlrError
from livlr.model.architecture import VARIANTS, Architecture
from livlr.pipeline.config.schema import Config
from livlr.pipeline.reading import read_text

PRESETS = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.toml"))}
PATH_SETTINGS = ("weights", "class_names", "attribute_names", "detectron2_config", "python")


Resolver = Callable[[str, Path], Path]
"""Makes a setting's path absolute."""


def _from_here(setting: str, path: Path) -> Path:
    return path.absolute()


def load_config(
    preset: str = "default", file: Path | None = None, overrides: Iterable[str] = (), resolve: Resolver = _from_here
) -> Config:
    """Relative paths in `file` start from its folder, and those in `overrides` go through `resolve`."""
    if preset not in PRESETS:
        raise LivlrError(f'There is no preset "{preset}". Choose from {", ".join(PRESETS)}.')
    settings = _read(PRESETS[preset]) | (_read(file) if file else {})
    return _validate(settings | _anchored(dict(map(_parse_override, overrides)), resolve))


def with_overrides(config: Config, overrides: Iterable[str]) -> Config:
    return _validate(dict(_flatten(_compact(config))) | _anchored(dict(map(_parse_override, overrides)), _from_here))


def to_toml(config: Config) -> str:
    return tomli_w.dumps(config.model_dump(mode="json", exclude_none=True))


def _compact(config: Config) -> dict[str, Any]:
    """The settings, less those of the model that only repeat its variant's, so that a new variant brings its own."""
    settings, implied = config.model_dump(mode="json"), Architecture.of(config.model.variant)
    for name in {name for variant in VARIANTS.values() for name in variant}:
        if getattr(config.model, name) == getattr(implied, name):
            del settings["model"][name]
    return settings


def _read(file: Path) -> dict[str, Any]:
    try:
        settings = dict(_flatten(tomllib.loads(read_text(file))))
    except tomllib.TOMLDecodeError as error:
        raise LivlrError(f"{file} is not valid TOML: {error}.") from error
    return _anchored(settings, lambda _, path: file.parent / path)


def _flatten(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in tree.items():
        yield from _flatten(value, f"{prefix}{name}.") if isinstance(value, dict) else [(prefix + name, value)]


def _anchored(settings: dict[str, Any], resolve: Resolver) -> dict[str, Any]:
    paths = {key: value for key, value in settings.items() if key.rpartition(".")[2] in PATH_SETTINGS}
    return settings | {
        key: resolve(key, Path(str(value)).expanduser()) if value else None for key, value in paths.items()
    }


def _parse_override(override: str) -> tuple[str, Any]:
    key, equals, value = (part.strip() for part in override.partition("="))
    if not equals:
        raise LivlrError(f'"{override}" is not a setting: write it as key=value, such as train.epochs=10.')
    try:
        return key, tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        return key, value


def _validate(settings: dict[str, Any]) -> Config:
    known = [key for key, _ in _flatten(Config().model_dump())]
    tree: dict[str, Any] = {}
    for key, value in settings.items():
        if key not in known:
            same_name = [other for other in known if other.rpartition(".")[2] == key.rpartition(".")[2]]
            nearest = difflib.get_close_matches(key, known, 1, 0.8) or difflib.get_close_matches(
                key, same_name or known, 1, 0
            )
            raise LivlrError(f'There is no setting "{key}". Did you mean "{nearest[0]}"?')
        section, _, name = key.rpartition(".")
        (tree.setdefault(section, {}) if section else tree)[name] = value
    try:
        return Config.model_validate(tree)
    except ValidationError as error:
        complaints: dict[str, list[str]] = {}
        for problem in error.errors():
            key = ".".join(map(str, problem["loc"][:2]))
            label = f"{key} = {problem['input']!r}" if key in known else key
            complaints.setdefault(label, []).append(problem["msg"].removeprefix("Value error, "))
        raise LivlrError("\n".join(f"{label}: {', or '.join(own)}." for label, own in complaints.items())) from error
