"""Real AllenNLP, in a Python 3.10 environment of its own, as one long-lived process on the CPU."""

import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from livlr.extractors.checkpoints import cache_folder
from livlr.extractors.child import Child, ChildDied
from livlr.extractors.errors import LivlrError

HERE = Path(__file__).parent
READY = "livlr-ready"


def engine_python(given: Path | None) -> Path:
    environment = cache_folder() / "allennlp-engine"
    if given is None and not (environment / READY).exists():
        raise LivlrError(
            'roles.engine = "allennlp" needs its environment. Run `livlr models engine`, or set roles.python.'
        )
    if given is not None and not given.exists():
        raise LivlrError(f"roles.python: there is no file {given}.")
    return given or environment / "bin" / "python"


def install_engine(python: str, environment: Path | None = None) -> Path:
    """Make the environment from the pins, with the given Python 3.10. Returns the environment's Python."""
    environment = environment or cache_folder() / "allennlp-engine"
    is_3_10 = [python, "-c", "import sys; sys.exit(sys.version_info[:2] != (3, 10))"]
    if not shutil.which(python) or subprocess.run(is_3_10, capture_output=True).returncode:
        raise LivlrError(
            f"AllenNLP needs Python 3.10, and {python} is not one. Install it (conda create -n py310 python=3.10, or "
            "uv python install 3.10) and name it with --python."
        )
    own = environment.absolute() / "bin" / "python"
    pins = HERE / "allennlp-pins.txt"
    for command in (
        [python, "-m", "venv", environment],
        [own, "-m", "pip", "install", "-q", "--no-deps", "--no-compile", "-r", pins],
    ):
        if subprocess.run(list(map(str, command)), stdout=sys.stderr).returncode:
            raise LivlrError(f"Setting up {environment} failed, for the reason above.")
    (environment / READY).touch()
    return own


class SubprocessTagger:
    """AllenNLP unpickles an archive's weights, so give it only archives that you trust."""

    def __init__(self, archive: Path, bert: Path, python: Path) -> None:
        self.archive = archive
        command = [python, "-I", HERE / "allennlp_worker.py", archive, bert, cache_folder()]
        self.child = Child(list(map(str, command)), {"CUDA_VISIBLE_DEVICES": ""})

    def count_pieces(self, words: list[str]) -> list[int]:
        return self._ask("count_pieces", words)

    def __call__(self, requests: Sequence[tuple[list[str], int]]) -> list[list[str]]:
        return self._ask("tag", list(requests))

    def _ask(self, method: str, argument: Any) -> Any:
        try:
            return self.child(method, argument)
        except (ChildDied, RuntimeError) as error:
            raise LivlrError(f"AllenNLP could not run {self.archive}: {error}") from error
