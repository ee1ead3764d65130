"""Data-parallel training, with two processes on the CPU."""

import os
import subprocess
import sys

import pytest
import team_member
import torch
from commands import predictions_of, summary_of
from torch.testing import assert_close

pytestmark = pytest.mark.slow
NO_CHANCE = ["model.dropout=0", "train.drop_streams=0"]


def test_two_processes_have_the_gradients_and_the_validation_of_one(finished, fast, tmp_path):
    command = [sys.executable, team_member.__file__, finished.data, finished.store, tmp_path, *fast, *NO_CHANCE]
    shared = os.environ | {"WORLD_SIZE": "2", "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    members = [subprocess.Popen(command, env=shared | {"RANK": rank, "LOCAL_RANK": rank}) for rank in "01"]
    assert [member.wait(200) for member in members] == [0, 0]
    alone = team_member.work(finished.data, finished.store, fast + NO_CHANCE)
    for rank in "01":
        assert_close(torch.load(tmp_path / f"{rank}.pt"), alone, atol=1e-5, rtol=1e-3)


def test_a_run_with_two_processes_learns_and_counts_each_question_once(project, finished):
    project.run("train.processes=2", "train.seed=1")
    assert [row["id"] for row in predictions_of(project.out)] == [row["id"] for row in predictions_of(finished.out)]
    summary = summary_of(project.out)
    assert summary["stages"]["train"]["computed"] == 1
    assert summary["metrics"]["test"]["questions"] == 12 and summary["metrics"]["test"]["accuracy"] >= 0.9
