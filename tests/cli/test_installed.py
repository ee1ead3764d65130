"""livlr as a user installs it, run from outside the checkout."""

import subprocess
from pathlib import Path

import pytest
from commands import summary_of
from media import ROOT, from_environment
from servers import environment

pytestmark = pytest.mark.slow
FOLDERS = ("cli", "extractors", "flows", "model", "pipeline")


@pytest.fixture
def installed():
    return Path(from_environment("LIVLR_TEST_INSTALLED", "the Python of an environment with livlr's wheel")).parents[1]


def test_the_wheel_holds_every_file(installed):
    def files(root):
        found = (path for folder in FOLDERS for path in (root / folder).rglob("*"))
        return {path.relative_to(root) for path in found if path.is_file() and path.suffix != ".pyc"}

    assert files(next(installed.glob("lib/python3.*/site-packages/livlr"))) == files(ROOT)


def test_the_demo_learns_from_pixels(installed, tmp_path):
    (tmp_path / "model.py").write_text("raise RuntimeError('a file of the user shadowed one of ours')")
    command = [installed / "bin/livlr", "demo"]
    result = subprocess.run(command, cwd=tmp_path, env=environment(), capture_output=True, text=True)
    assert result.returncode == 0 and "synthetic" in result.stderr and "report.html" in result.stdout, result.stderr
    test = summary_of(tmp_path / "livlr-demo/run")["metrics"]["test"]
    assert test["accuracy"] >= 0.85 and test["accuracy_without_video"] <= 0.55
