"""Where networks run, and in which floating-point type."""

import warnings
from dataclasses import dataclass

import torch

from livlr.extractors.errors import LivlrError


@dataclass(frozen=True)
class Compute:
    device: torch.device
    dtype: torch.dtype

    @classmethod
    def choose(cls, device: str = "auto", precision: str = "auto") -> "Compute":
        """Resolve "auto" to CUDA where there is one, and to the fastest type that the device has instructions for."""
        if device == "auto":
            device = "cuda" if torch.cuda.is_available() else "cpu"
        chosen = torch.device(device)
        if chosen.type == "cuda" and (chosen.index or 0) >= torch.cuda.device_count():
            raise LivlrError(
                f'device is "{device}", but torch sees {torch.cuda.device_count()} GPUs. '
                "Check the driver with nvidia-smi, or use --set device=cpu."
            )
        if chosen.type == "cuda":
            _suit_cudnn()
        return cls(chosen, _fastest_dtype(chosen) if precision == "auto" else getattr(torch, precision))

    @property
    def on_gpu(self) -> bool:
        return self.device.type == "cuda"

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, self.dtype, enabled=self.dtype != torch.float32)

    def __str__(self) -> str:
        return f"{self.device} {str(self.dtype).removeprefix('torch.')}"


def _suit_cudnn() -> None:
    # cuDNN's attention makes a plan for each new shape, and nearly every batch of texts has a new shape.
    torch.backends.cuda.enable_cudnn_sdp(False)
    # torch asks for `flatten_parameters`, which does nothing in bfloat16. The copy that it would save is small.
    warnings.filterwarnings("ignore", "RNN module weights are not part of single contiguous chunk")


def _fastest_dtype(device: torch.device) -> torch.dtype:
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32
