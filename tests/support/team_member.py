"""One of two training processes: team_member.py DATA STORE FOLDER OVERRIDE... saves what it computes in FOLDER."""

import sys
from pathlib import Path

import torch

from livlr.extractors.compute import Compute
from livlr.pipeline.config.loading import load_config
from livlr.pipeline.job import Job
from livlr.pipeline.training.sampling import share
from livlr.pipeline.training.team import DistributedTeam, Team
from livlr.pipeline.training.trainer import Trainer


def work(data, store, overrides, make_team=Team):
    """The gradients of an odd batch and of one too small to share, and the validation's accuracy and loss."""
    job = Job.open(data, load_config("lite", None, overrides), store)
    team = make_team(Compute.choose("cpu", "float32"))
    trainer, gradients = Trainer(job, team), []
    for batch in (trainer.training[:7], trainer.training[7:8]):
        own = share(batch, team.rank, team.size)
        trainer.gradients(own, trainer.collate(own) if own else None, len(batch))
        gradients.append([parameter.grad.clone() for parameter in trainer.parameters])
    trainer.validation = trainer.training[:11]
    return gradients, trainer.validate()


if __name__ == "__main__":
    data, store, folder = map(Path, sys.argv[1:4])
    result = work(data, store, sys.argv[4:], lambda compute: DistributedTeam(compute, folder / "meeting"))
    torch.save(result, folder / f"{torch.distributed.get_rank()}.pt")
