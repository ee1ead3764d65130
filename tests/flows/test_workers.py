"""Extraction on Ray, which is only ever started in a network namespace that has nothing but the loopback."""

import os
import subprocess
import sys
import tempfile
from contextlib import suppress

import numpy as np
import psutil
import pytest
from commands import LIVLR, computed, finish, wait_until
from media import program

from livlr.pipeline.store.shelves import Shelf

pytest.importorskip("ray", reason="Ray is not installed")
pytestmark = pytest.mark.slow

NOTE_ADDRESSES = """
import sys

def note(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo"):
        with open({log!r}, "a") as file:
            print(arguments[event == "socket.connect"], file=file)

sys.addaudithook(note)
"""
CLUSTER = """
export RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0 RAY_AUTH_MODE=token RAY_AUTH_TOKEN=shared
{ray} start --head --node-ip-address 127.0.0.1 --port 6390 --num-cpus 2 --include-dashboard false \
    --disable-usage-stats --object-store-memory 100000000
"""


@pytest.fixture
def isolated(project, tmp_path):
    """Starts `livlr extract` into an empty store. Whatever it leaves running dies with its process namespace."""
    unshare = [program("unshare"), "--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
    if subprocess.run([*unshare, program("ip"), "link", "set", "lo", "up"]).returncode:
        pytest.skip("this machine allows no network namespace")
    (tmp_path / "sitecustomize.py").write_text(NOTE_ADDRESSES.format(log=str(tmp_path / "addresses")))
    started = []

    def start(*overrides, before=""):
        options = [*project.options("extract.shard_videos=3", *overrides), "--store", tmp_path / "empty"]
        shell = ["sh", "-ec", f'ip link set lo up\n{before}\n"$@"', "sh"]
        command = [*unshare, *shell, *LIVLR, "extract", project.data, *options, "--out", project.out]
        variables = os.environ | {"PYTHONPATH": str(tmp_path), "HOME": str(tmp_path), "RAY_TMPDIR": short}
        started.append(
            subprocess.Popen(command, env=variables, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        )
        return started[-1]

    with tempfile.TemporaryDirectory() as short:  # the path of a socket may not be long
        yield start
        for process in started:
            process.kill()
            process.wait()


def assert_same_features(store, expected):
    for folder in (folder for stage in ("appearance", "objects", "tokens") for folder in (expected / stage).iterdir()):
        one, two = Shelf(folder), Shelf(store / folder.relative_to(expected))
        assert len(one) == len(two) > 0
        for key in one._index:
            ours, theirs = (shelf.read(key, "features").astype(np.float32) for shelf in (one, two))
            assert np.linalg.norm(ours - theirs) <= 0.02 * np.linalg.norm(ours)


def busy_actors(process):
    with suppress(psutil.Error):
        found = [own for own in psutil.Process(process.pid).children(True) if "_Actor.run" in " ".join(own.cmdline())]
        return found if len(found) == 2 else None


def test_two_workers_give_the_features_of_one_though_one_is_killed_and_ask_no_cloud(isolated, project, tmp_path):
    process = isolated("extract.workers=2")
    wait_until(lambda: list(tmp_path.glob("empty/objects/*/*.h5")) or process.poll() is not None)
    wait_until(lambda: busy_actors(process), 120)[0].kill()
    finish(process)
    assert_same_features(tmp_path / "empty", project.store)
    addresses = (tmp_path / "addresses").read_text()
    assert "127.0.0.1" in addresses and "169.254" not in addresses and "metadata" not in addresses


def test_a_cluster_is_joined_by_its_address(isolated, project, tmp_path):
    (tmp_path / "ray_bootstrap_config.yaml").write_text("{}")
    cluster = CLUSTER.format(ray=f"{sys.executable} -m ray.scripts.scripts")
    finish(isolated("extract.ray_address=127.0.0.1:6390", "extract.workers=2", before=cluster))
    assert computed(project.out)["objects"] == 24
    assert_same_features(tmp_path / "empty", project.store)
