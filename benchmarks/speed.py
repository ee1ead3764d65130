"""Each stage beside the way that job is done today, in one run: python benchmarks/speed.py [ROW]...

Every side of every row runs in a process of its own: once to warm up, and then timed. Its rate is the median of the
timed runs. docs/performance.md describes the rows. The ratios are also written to build/bench.json.
"""

import json
import logging
import math
import os
import platform
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import speed_commands
import speed_text
import speed_training
import speed_vision
import torch
from generated import Work
from torch.utils.flop_counter import FlopCounterMode

from livlr.extractors.compute import Compute
from livlr.pipeline.stages.costs import matrix_rate

Side = Callable[[Path, str], Work]
"""From the folder of inputs and a precision."""
TIMED_SECONDS = 6
AUTHORS_GFLOPS = 182
"""The float32 matrix rate of the machine on which the authors' own code was timed."""


class Row(NamedTuple):
    unit: str
    prepare: Callable[[Path], None]
    baseline: Side
    ours: Side
    needs: tuple[str, ...] = ()
    """Environment variables."""
    baseline_needs: str = ""
    """One more, without which livlr is measured alone."""
    authors: float = 0.0
    """The rate of the authors' code. A baseline slower than that, in proportion to the machine, is replaced by it."""


DATA, ALLENNLP, DETECTRON2 = "LIVLR_TEST_DATA", "LIVLR_TEST_ALLENNLP", "LIVLR_TEST_DETECTRON2"
training, vision, text = speed_training, speed_vision, speed_text
ROWS = {
    "train-paper": Row("questions", training.prepare, training.train_plainly, training.train_paper, authors=5.5),
    "train-plus": Row("questions", training.prepare, training.train_plainly, training.train_plus, authors=5.5),
    "evaluate": Row("questions", training.prepare, training.evaluate_plainly, training.evaluate, authors=21),
    "appearance": Row("frames", vision.small_videos, vision.opencv_and_torchvision, vision.appearance),
    "appearance-1080p": Row("frames", vision.large_videos, vision.opencv_and_torchvision, vision.appearance),
    "objects": Row("frames", vision.detector, vision.detectron2, vision.objects, baseline_needs=DETECTRON2),
    "tokens": Row("texts", text.texts, text.transformers, text.tokens, (DATA,)),
    "roles-allennlp": Row("sentences", text.archive, text.real_allennlp, text.native_allennlp, (DATA, ALLENNLP)),
    "roles-builtin": Row("sentences", text.archive, text.real_allennlp, text.builtin, (DATA, ALLENNLP)),
}


def convolution_flops(inputs: torch.Size, weight: torch.Size, *_: object, out_shape: torch.Size) -> int:
    return 2 * math.prod(out_shape) * math.prod(weight[1:])


def measure(name: str, side: str, folder: str, precision: str) -> dict[str, float]:
    work = getattr(ROWS[name], side)(Path(folder), precision)
    fused = (torch.ops.aten.cudnn_convolution_relu, torch.ops.aten.cudnn_convolution_add_relu)
    with FlopCounterMode(display=False, custom_mapping=dict.fromkeys(fused, convolution_flops)) as counter:
        items = work()
    times: list[float] = []
    while sum(times) < TIMED_SECONDS:
        started = time.perf_counter()
        work()
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        times.append(time.perf_counter() - started)
    seconds, host = statistics.median(times), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    peak = torch.cuda.max_memory_allocated() if torch.cuda.is_available() else host
    return {"rate": items / seconds, "gflops": counter.get_total_flops() / seconds / 1e9, "peak": peak / 1e9}


def measure_apart(name: str, side: str, folder: Path, precision: str) -> dict[str, float]:
    python = os.environ[DETECTRON2] if (name, side) == ("objects", "baseline") else sys.executable
    command = [python, __file__, "--measure", name, side, str(folder), precision]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
        sys.exit(result.stderr)
    return json.loads(result.stdout.splitlines()[-1])


def measure_baseline(name: str, folder: Path, gflops: float) -> tuple[float | None, str]:
    """Its rate, and that in words."""
    row = ROWS[name]
    if row.baseline_needs and not os.environ.get(row.baseline_needs):
        return None, f"needs {row.baseline_needs}"
    measured = measure_apart(name, "baseline", folder, "float32")["rate"]
    authors = 0 if torch.cuda.is_available() else row.authors * gflops / AUTHORS_GFLOPS
    return (authors, f"{authors:,.5g} (the authors')") if authors > measured else (measured, f"{measured:,.5g}")


def compare(names: list[str], scratch: Path) -> dict[str, float]:
    precisions = list(dict.fromkeys([str(Compute.choose().dtype).removeprefix("torch."), "float32"]))
    rates = {precision: matrix_rate("auto", precision, tries=200) for precision in precisions}
    device = torch.cuda.get_device_name() if torch.cuda.is_available() else f"{platform.machine()} CPU"
    print(f"{device}, {torch.get_num_threads()} threads, torch {torch.__version__}. A matrix product runs at", end=" ")
    print(", ".join(f"{rate:,.0f} GFLOP/s in {precision}" for precision, rate in rates.items()), end=".\n\n")
    print(
        "| Row | Precision | Baseline | livlr | Ratio | Peak memory | Share of the matrix rate |",
        "|---" * 7 + "|",
        sep="\n",
    )
    ratios, baselines = {}, {}
    for name in names:
        row = ROWS[name]
        if missing := [variable for variable in row.needs if not os.environ.get(variable)]:
            print(f"| {name} | not measured: it needs {' and '.join(missing)} |")
            continue
        if not (folder := scratch / row.prepare.__name__).exists():
            folder.mkdir()
            row.prepare(folder)
        if (shared := (row.prepare, row.baseline)) not in baselines:
            baselines[shared] = measure_baseline(name, folder, rates["float32"])
        baseline, described = baselines[shared]
        for precision in precisions:
            ours, shown = measure_apart(name, "ours", folder, precision), ""
            if baseline:
                ratio = ratios[name if precision == precisions[0] else f"{name}-float32"] = ours["rate"] / baseline
                shown = f"{ratio:.1f}x"
            print(
                f"| {name} | {precision} | {described} | {ours['rate']:,.5g} {row.unit}/s | {shown} "
                f"| {ours['peak']:.1f} GB | {ours['gflops'] / rates[precision]:.0%} |",
                flush=True,
            )
    return ratios


def main(names: list[str]) -> None:
    logging.disable(logging.WARNING)
    if unknown := set(names) - {*ROWS, "commands"}:
        sys.exit(f"There is no row {unknown.pop()}. Choose from {', '.join(ROWS)} and commands.")
    with tempfile.TemporaryDirectory() as scratch:
        ratios = compare([name for name in names if name in ROWS], Path(scratch))
        (build := Path(__file__).parents[1] / "build").mkdir(exist_ok=True)
        (build / "bench.json").write_text(json.dumps(ratios, indent=1) + "\n")
        if "commands" in names:
            speed_commands.report(Path(scratch) / "commands")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--measure"]:
        print(json.dumps(measure(*sys.argv[2:])))
    else:
        main(sys.argv[1:] or [*ROWS, "commands"])
