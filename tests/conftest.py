import os
import shutil
import tempfile
from types import SimpleNamespace

import pytest
import standins
import torch
from commands import livlr, sets
from hypothesis import settings
from media import FAST, make_dataset

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


def pytest_configure(config):
    """No test sees the user's own Prefect or cache, and no download leaves this machine but Hugging Face's."""
    home = tempfile.TemporaryDirectory(prefix="livlr-tests-")
    config.add_cleanup(home.cleanup)
    for name in [name for name in os.environ if name.startswith("PREFECT_") or name in ("LIVLR_STORE", "LIVLR_ROOT")]:
        del os.environ[name]
    os.environ.update(
        PREFECT_HOME=f"{home.name}/prefect", LIVLR_CACHE=f"{home.name}/cache", PREFECT_LOGGING_LEVEL="CRITICAL"
    )


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("there is no GPU")


@pytest.fixture(scope="session")
def fast(tmp_path_factory):
    """Overrides for a lite run that takes seconds, on stand-in weights."""
    return [*standins.lite_weights(tmp_path_factory.mktemp("weights")), *FAST]


@pytest.fixture(scope="session")
def bottom_up(tmp_path_factory):
    return standins.bottom_up(tmp_path_factory.mktemp("bottom-up"))


@pytest.fixture(scope="session")
def api():
    """One embedded Prefect server for all the flows that run in this process."""
    from livlr.flows.server import prefect_api

    with prefect_api():
        yield


@pytest.fixture(scope="session")
def finished(tmp_path_factory, fast, api):
    """A finished run, which tests must leave as it is."""
    root = tmp_path_factory.mktemp("finished")
    data = make_dataset(root / "data")
    output = livlr("run", data, "--preset", "lite", *sets(*fast), "--store", root / "store", "--out", root / "out")
    return SimpleNamespace(data=data, store=root / "store", out=root / "out", output=output)


@pytest.fixture
def project(tmp_path, finished, fast):
    """A copy of that run's data and store, to change and run again."""
    own = SimpleNamespace(data=tmp_path / "data", store=tmp_path / "store", out=tmp_path / "out")
    shutil.copytree(finished.data, own.data)
    shutil.copytree(finished.store, own.store)
    own.options = lambda *overrides: ["--preset", "lite", *sets(*fast, *overrides), "--store", own.store]
    own.run = lambda *overrides, status=0: livlr(
        "run", own.data, *own.options(*overrides), "--out", own.out, status=status
    )
    return own
