"""The state of an unfinished training, saved after every epoch."""

import io
import logging
import zlib
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn

from livlr.pipeline.store.files import publishing
from livlr.pipeline.training.card import Epoch

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Checkpoint:
    """The file is a CRC-32 and then what `torch.save` writes, since `torch.load` checks nothing."""

    path: Path

    def save(
        self,
        model: nn.Module,
        optimizer: torch.optim.Optimizer,
        scaler: torch.GradScaler,
        history: list[Epoch],
        best: dict[str, Tensor],
    ) -> None:
        buffer = io.BytesIO()
        states = [part.state_dict() for part in (model, optimizer, scaler)]
        torch.save((states, [epoch.model_dump() for epoch in history], best), buffer)
        with publishing(self.path) as temporary:
            temporary.write_bytes(zlib.crc32(buffer.getbuffer()).to_bytes(4) + buffer.getbuffer())

    def restore(
        self, model: nn.Module, optimizer: torch.optim.Optimizer, scaler: torch.GradScaler
    ) -> tuple[list[Epoch], dict[str, Tensor]]:
        """The epochs so far and the best weights so far; both empty if training must start from the beginning."""
        if not self.path.exists():
            return [], {}
        content = self.path.read_bytes()
        if zlib.crc32(content[4:]).to_bytes(4) != content[:4] or len(content) <= 4:
            log.warning("%s is damaged, so training starts again.", self.path)
            return [], {}
        states, history, best = torch.load(io.BytesIO(content[4:]), map_location="cpu", weights_only=True)
        model.load_state_dict(states[0])
        optimizer.load_state_dict(states[1])
        if states[2]:  # empty if it was saved by a run that needed no scaler
            scaler.load_state_dict(states[2])
        log.info("Training goes on after epoch %d.", len(history))
        return [Epoch(**epoch) for epoch in history], best
