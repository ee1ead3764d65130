"""Running the command, in this process or as a user would."""

import json
import subprocess
import sys
import time
from contextlib import redirect_stderr, redirect_stdout
from io import StringIO
from unittest.mock import patch

from livlr.cli.main import main

LIVLR = [sys.executable, "-P", "-c", "from livlr.cli.main import main; main()"]


def livlr(*arguments, status=0):
    """Returns standard output, or standard error if a failure is expected. A traceback fails the test."""
    out, err = StringIO(), StringIO()
    with patch("sys.argv", ["livlr", *map(str, arguments)]), redirect_stdout(out), redirect_stderr(err):
        try:
            main()
        except SystemExit as exit_:
            code = exit_.code
    assert code == status, err.getvalue()
    return out.getvalue() + (err.getvalue() if status else "")


def spawn(*arguments, **options):
    return subprocess.Popen(
        [*LIVLR, *map(str, arguments)], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options
    )


def finish(process):
    output = process.communicate(timeout=600)[0]
    assert process.returncode == 0, output
    return output


def sets(*overrides):
    return [part for override in overrides for part in ("--set", override)]


def wait_until(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited too long"
        time.sleep(0.05)
    return result


def summary_of(out):
    return json.loads((out / "summary.json").read_text())


def computed(out):
    return {stage: counts["computed"] for stage, counts in summary_of(out)["stages"].items() if counts["computed"]}


def predictions_of(out):
    return [json.loads(line) for line in (out / "predictions.jsonl").read_text(encoding="utf-8").split("\n")[:-1]]
