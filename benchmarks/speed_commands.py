"""How long a user waits for each command, on a small finished run with the real BERT."""

import os
import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

from generated import commands, media, standins

from livlr.pipeline.asking import Answerer


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def command(*arguments: object) -> float:
    line = [*commands.LIVLR, *map(str, arguments)]
    return seconds(lambda: subprocess.run(line, check=True, capture_output=True))


def report(folder: Path) -> None:
    os.environ["PREFECT_HOME"] = str(folder / "prefect")
    data, store, out = media.make_dataset(folder / "data"), folder / "store", folder / "out"
    vision = [own for own in standins.lite_weights(folder) if not own.startswith("tokens")]
    run = ["run", data, "--preset", "lite", *commands.sets(*vision, *media.FAST), "--store", store, "--out", out]
    command(*run)
    model, video = Answerer(out), data / "v0.avi"
    model.ask(video, "what is it?")
    questions = [f"what colour is the {thing}?" for thing in ("hat", "car", "sky", "ball", "door")]
    waits = {
        "`livlr --help`": statistics.median(command("--help") for _ in range(5)),
        "A new question, in a process that has answered one": statistics.median(
            seconds(lambda question=question: model.ask(video, question)) for question in questions
        ),
        "`livlr ask`": command("ask", out, video, "what colour is the wall?"),
        "`livlr check`": command("check", data),
        "`livlr run --dry-run`": command(*run, "--dry-run"),
        "`livlr run`, all cached": command(*run),
        "`livlr store list`": command("store", "list", "--store", store),
    }
    print("\n| Command | Seconds |\n|---|---|", *(f"| {name} | {wait:.2f} |" for name, wait in waits.items()), sep="\n")
