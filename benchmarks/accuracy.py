"""The rows of docs/results.md.

    python benchmarks/accuracy.py ROW DATA [--store DIR] [--set KEY=VALUE]...

DATA is the benchmark's folder; for `ut`, a folder whose questions.csv has the clips' `sequence`. Every run is an
ordinary `livlr run` with the lite preset, and is cached in the store like any other.
"""

import argparse
import csv
import logging
import statistics
import tempfile
from pathlib import Path

from livlr.flows.ablation import run_ablations
from livlr.flows.runs import run
from livlr.flows.server import prefect_api
from livlr.pipeline.config import DEFAULT_STORE
from livlr.pipeline.config.loading import load_config
from livlr.pipeline.progress import Progress
from livlr.pipeline.report.summary import accuracy_in_words, comparisons, notes

TEXT_ALONE = ["model.streams=sentence,role"]
PAPERS_TEXT = [*TEXT_ALONE, "text.sentences=12", "text.choose=longest"]
NARROW_PAPER = [*PAPERS_TEXT, "model.variant=paper", "model.width=128", "model.heads=8"]
TUNED_PAPER = [*NARROW_PAPER, "model.dropout=0.1", "train.learning_rate=1e-3", "train.epochs=8"]
ROWS = {
    "msvd": TEXT_ALONE,
    "msvd-12": [*PAPERS_TEXT, "train.epochs=2"],
    "msvd-paper": TUNED_PAPER,
    "msrvtt": [*TEXT_ALONE, "splits.train=test", "splits.test=val", "splits.val_share=0.08", "train.epochs=3"],
    "knowit-subtitles": [*TEXT_ALONE, "splits.train=val"],
    "knowit-knowledge": [*TEXT_ALONE, "splits.train=val", "text.source=context"],
}
FUSION = [*TUNED_PAPER, "train.epochs=5"]


def one_run(data: Path, store: Path, overrides: list[str]) -> dict:
    with tempfile.TemporaryDirectory() as out:
        summary = run(data, preset="lite", overrides=overrides, store=store, out=out)
    test = summary.metrics["test"]
    print(
        f"val {summary.metrics['val']['accuracy']:.1%}, test {accuracy_in_words(test)}, {summary.parameters:,} "
        "parameters"
    )
    print(
        " ", "; ".join(f"{label} {value:.1%}" for label, value in comparisons(test).items()), *notes(test), flush=True
    )
    return summary.metrics


def grouping(data: Path, store: Path, overrides: list[str]) -> None:
    """Validation accuracy with the default grouping by video and with none, over three seeds."""
    for per_video in ("auto", "1"):
        own = [*ROWS["msvd-12"], f"train.questions_per_video={per_video}", *overrides]
        found = [one_run(data, store, [*own, f"train.seed={seed}"])["val"]["accuracy"] for seed in range(3)]
        print(f"questions_per_video={per_video}: val {statistics.mean(found):.1%} ± {statistics.stdev(found):.1%}")


def ut_folds(data: Path, store: Path, overrides: list[str]) -> None:
    """Fold k tests on the sequences that are k mod 4, and chooses its epoch on three of those that are k + 1."""
    with (data / "questions.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    folds = []
    for fold in range(4):
        val = [sequence for sequence in range(1, 21) if sequence % 4 == (fold + 1) % 4][::2]
        with tempfile.NamedTemporaryFile("w", suffix=".csv", newline="") as table:
            writer = csv.DictWriter(table, list(rows[0]))
            writer.writeheader()
            for row in rows:
                sequence = int(row["sequence"])
                split = "test" if sequence % 4 == fold else "val" if sequence in val else "train"
                writer.writerow(row | {"video": (data / row["video"]).absolute(), "split": split})
            table.flush()
            folds.append(one_run(Path(table.name), store, overrides))
    val, test = (statistics.mean(fold[split]["accuracy"] for fold in folds) for split in ("val", "test"))
    print(f"mean of four folds: val {val:.1%}, test {test:.1%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("row", choices=[*ROWS, "msvd-fusion", "msvd-grouping", "ut"])
    parser.add_argument("data", type=Path)
    parser.add_argument("--store", type=Path, default=DEFAULT_STORE)
    parser.add_argument("--set", action="append", default=[], dest="overrides")
    options = parser.parse_args()
    logging.disable(logging.INFO)
    with prefect_api():
        if options.row == "ut":
            ut_folds(options.data, options.store, options.overrides)
        elif options.row == "msvd-grouping":
            grouping(options.data, options.store, options.overrides)
        elif options.row == "msvd-fusion":
            with tempfile.TemporaryDirectory() as out:
                config = load_config("lite", None, FUSION + options.overrides)
                print(run_ablations(options.data, config, options.store, Path(out), ["IV"], 3, Progress()))
        else:
            one_run(options.data, options.store, ROWS[options.row] + options.overrides)
