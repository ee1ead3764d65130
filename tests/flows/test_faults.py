import errno
import os
import shutil
import subprocess
import sys
from collections import namedtuple

import h5py
import pytest
import safetensors.torch
from commands import LIVLR, computed, finish, livlr, predictions_of, spawn, summary_of
from media import ROOT, program

from livlr.pipeline.outputs import holding
from livlr.pipeline.store import files


def flip(path):
    with h5py.File(path) as file:
        position = file["data/features"].id.get_offset() + file["data/features"].nbytes - 1
    content = bytearray(path.read_bytes())
    content[position] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize(
    "damage", [flip, os.unlink, lambda path: os.truncate(path, 5000)], ids=["flipped", "deleted", "truncated"]
)
def test_a_damaged_shard_is_rebuilt_and_never_trained_on(project, finished, damage):
    damage(next(project.store.glob("appearance/*/*.h5")))
    shutil.rmtree(project.store / "train")
    project.run()
    assert computed(project.out)["appearance"] == 24 and "objects" not in computed(project.out)
    assert (project.out / "model.safetensors").read_bytes() == (finished.out / "model.safetensors").read_bytes()


def test_a_damaged_model_is_trained_again(project, finished):
    os.truncate(next(project.store.glob("train/*/model.safetensors")), 100)
    project.run()
    assert computed(project.out)["train"] == 1 and predictions_of(project.out) == predictions_of(finished.out)


def test_store_verify_finds_damage_and_prune_shows_before_it_removes(project):
    store = ("--store", project.store)
    assert "model=resnet50" in livlr("store", "list", *store) and "0 damaged" in livlr("store", "verify", *store)
    flip(shard := next(project.store.glob("objects/*/*.h5")))
    assert f"{shard} is damaged" in livlr("store", "verify", *store, status=1)
    assert "Nothing was removed" in livlr("store", "prune", *store) and shard.with_suffix(".damaged").exists()
    assert shard.stem in livlr("store", "prune", *store, "--yes") and not list(shard.parent.iterdir())
    project.run()
    assert computed(project.out) == {"objects": 24}


def test_too_little_disk_is_refused_before_any_work(project, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: namedtuple("Usage", "free")(1000))
    assert "GB free" in project.run("frames.count=3", status=1)
    assert len(list(project.store.glob("appearance/*"))) == 1


def test_a_disk_that_fills_in_mid_run_loses_only_the_shard_in_flight(project, monkeypatch):
    shutil.rmtree(project.store)

    def sync(path):
        if len(list(project.store.rglob("*.h5"))) >= 4 and ".h5" in path.name:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patched:
        patched.setattr(files, "_sync", sync)
        assert "Free some space and run again" in project.run("extract.shard_videos=5", status=1)
    assert not list(project.store.rglob("*.partial"))
    project.run("train.epochs=1")
    assert computed(project.out)["appearance"] == 14


def test_features_that_are_not_finite_stop_the_run_with_their_cause(project, fast, tmp_path):
    state = safetensors.torch.load_file(fast[1].partition("=")[2])
    state["conv1.weight"][0] = float("nan")
    safetensors.torch.save_file(state, tmp_path / "nan.safetensors")
    assert "v0.avi are not finite" in project.run(f"appearance.weights={tmp_path / 'nan.safetensors'}", status=1)


def test_two_runs_cannot_share_an_out(project):
    with holding(project.out):
        assert "Another run is writing" in project.run(status=1)


@pytest.mark.slow
def test_a_really_full_disk_gives_one_message(project, tmp_path):
    """On a small file system of its own, which is too small for the checkpoint but passes the check for features."""
    if subprocess.run([program("unshare"), "-rm", "true"]).returncode:
        pytest.skip("this machine allows no mount namespace")
    (small := tmp_path / "small").mkdir()
    command = [
        *LIVLR,
        "run",
        project.data,
        *project.options("model.streams=image"),
        "--store",
        small,
        "--out",
        project.out,
    ]
    script = 'mount -t tmpfs -o size=600k none "$0" && exec "$@"'
    result = subprocess.run(["unshare", "-rm", "sh", "-c", script, small, *command], capture_output=True, text=True)
    assert result.returncode == 1 and "No space left on device" in result.stderr and "Traceback" not in result.stderr


@pytest.mark.slow
def test_two_runs_at_once_on_one_store_share_the_work(project, tmp_path):
    shutil.rmtree(project.store)
    outs = [tmp_path / "one", tmp_path / "two"]
    options = project.options("extract.shard_videos=4")
    for run in [
        spawn("run", project.data, *options, "--out", out, env=os.environ | {"OMP_NUM_THREADS": "1"}) for out in outs
    ]:
        finish(run)
    assert predictions_of(outs[0]) == predictions_of(outs[1])
    for stage, items in (("objects", 24), ("train", 1)):
        assert sum(summary_of(out)["stages"][stage]["computed"] for out in outs) == items


@pytest.mark.slow
def test_kill_9_loses_only_what_was_in_flight(tmp_path):
    result = subprocess.run(
        [sys.executable, ROOT / "benchmarks" / "soak.py", "--kills", "4", tmp_path], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr
    assert result.stdout.count("killed during") == 4
