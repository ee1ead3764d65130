"""Reading files of weights, without running any code that they hold."""

from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any

import safetensors.torch
import torch
from torch import Tensor, nn

from livlr.extractors.errors import LivlrError
from livlr.extractors.old_torch import read_old_state


def read_state(path: Path, stream: IO[bytes] | None = None) -> dict[str, Tensor]:
    """The tensors of a safetensors or `torch.save` file, or of `stream` if the file is an archive's member."""
    try:
        if path.suffix == ".safetensors":
            return safetensors.torch.load_file(path)
        with stream or path.open("rb") as file:
            is_zip = file.read(2) == b"PK"
            file.seek(0)
            return dict(torch.load(file, map_location="cpu", weights_only=True) if is_zip else read_old_state(file))
    except Exception as error:  # a damaged pickle can raise nearly anything
        raise LivlrError(
            f"{path} is not a plain file of tensors: it is cut short, or of another kind ({type(error).__name__}). "
            "`livlr models list` says which file is expected."
        ) from error


def load_strictly(network: nn.Module, state: Mapping[str, Tensor], path: Path) -> None:
    """Give `network` exactly these tensors. It may have been built on the meta device, which skips initialisation."""
    try:
        network.load_state_dict(state, assign=True)
    except RuntimeError as error:
        detail = " ".join(str(error).split())[:300]
        raise LivlrError(f"{path} does not have the expected layout. {detail}") from error
    network.eval().requires_grad_(False)


def load_pretrained(architecture: Any, folder: Path, **options: Any) -> Any:
    """A transformers model from a local folder. transformers itself would fill in missing weights at random."""
    from transformers.utils import logging

    logging.set_verbosity_error()
    logging.disable_progress_bar()
    network, loaded = architecture.from_pretrained(folder, local_files_only=True, output_loading_info=True, **options)
    if missing := sorted(loaded["missing_keys"]):
        raise LivlrError(
            f"{folder} is not a {architecture.__name__}: it lacks {len(missing)} tensors, such as {missing[0]}."
        )
    return network.eval().requires_grad_(False)
