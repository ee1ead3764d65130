"""The processes that train one model together. Each takes a share of every batch, and they sum their gradients.

Accelerate places them on their devices and carries their messages. Gradients are summed once a step, and not from
hooks during the backward pass, so that a process may split its share on running out of memory, or have none, without
stalling the rest.
"""

import os
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor, nn

from livlr.extractors.compute import Compute


class Team:
    """A team of one."""

    rank, size = 0, 1

    def __init__(self, compute: Compute) -> None:
        self.compute = compute

    def total(self, tensor: Tensor) -> Tensor:
        return tensor

    def gather[T](self, values: list[T]) -> list[T]:
        return values

    def sum_gradients(self, parameters: Sequence[nn.Parameter]) -> None:
        pass


class DistributedTeam(Team):
    """One of several processes, described by the environment variables that torch.distributed reads."""

    def __init__(self, compute: Compute, meeting: Path) -> None:
        from accelerate import PartialState

        # They meet through a file: the usual TCP rendezvous listens on every interface.
        rank, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
        torch.distributed.init_process_group(
            "nccl" if compute.on_gpu else "gloo", meeting.as_uri(), rank=rank, world_size=size
        )
        os.environ["MASTER_ADDR"] = "127.0.0.1"
        state = PartialState(cpu=not compute.on_gpu)
        super().__init__(Compute(state.device if compute.on_gpu else compute.device, compute.dtype))
        self.rank, self.size = state.process_index, state.num_processes

    def total(self, tensor: Tensor) -> Tensor:
        from accelerate.utils import reduce

        return reduce(tensor, "sum")

    def gather[T](self, values: list[T]) -> list[T]:
        from accelerate.utils import gather_object

        return gather_object(values)

    def sum_gradients(self, parameters: Sequence[nn.Parameter]) -> None:
        gradients = [parameter.grad for parameter in parameters if parameter.grad is not None]
        summed = self.total(torch.cat([gradient.flatten() for gradient in gradients]))
        for gradient, part in zip(gradients, summed.split([gradient.numel() for gradient in gradients]), strict=True):
            gradient.copy_(part.view_as(gradient))
