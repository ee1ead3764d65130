"""The commands that run flows."""

import shlex
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from livlr.cli import options
from livlr.cli.terminal import print_summary, print_table, say, showing_progress, size, tell
from livlr.pipeline.config import DEFAULT_OUT, DEFAULT_STORE


def run(
    data: options.Data,
    preset: options.Preset = "default",
    config: options.ConfigFile = None,
    overrides: options.Overrides = None,
    store: options.Store = DEFAULT_STORE,
    out: options.Out = DEFAULT_OUT,
    dry_run: options.DryRun = False,
) -> None:
    """Extract features, train and evaluate. Whatever the store already holds is not computed again."""
    if dry_run:
        _forecast(data, preset, config, overrides or [], store, trains=True)
        return
    from livlr.flows import runs

    with showing_progress() as progress:
        summary = runs.run(
            data, preset=preset, config=config, overrides=overrides or [], store=store, out=out, progress=progress
        )
    print_summary(summary)
    say(f"\nReport: {out / 'report.html'}")


def extract(
    data: options.Data,
    preset: options.Preset = "default",
    config: options.ConfigFile = None,
    overrides: options.Overrides = None,
    store: options.Store = DEFAULT_STORE,
    out: Annotated[Path | None, Option(help="A folder for summary.json and config.toml.")] = None,
    dry_run: options.DryRun = False,
) -> None:
    """Extract features, and do not train."""
    if dry_run:
        _forecast(data, preset, config, overrides or [], store, trains=False)
        return
    from livlr.flows.runs import as_flow, extract_features
    from livlr.pipeline.config.loading import load_config
    from livlr.pipeline.job import Job, require_videos
    from livlr.pipeline.outputs import holding

    job = Job.open(data, load_config(preset, config, overrides or []), store, trains=False, splits=False)
    with holding(out.absolute()) if out else nullcontext() as held, showing_progress() as progress:
        summary = as_flow(partial(extract_features, job, held, progress))
    print_summary(summary)
    require_videos(job.corpus, job.config)


def _forecast(data: Path, preset: str, config: Path | None, overrides: list[str], store: Path, *, trains: bool) -> None:
    from livlr.pipeline.config.loading import load_config
    from livlr.pipeline.forecast import forecast
    from livlr.pipeline.job import Job
    from livlr.pipeline.stages.planning import free_bytes

    job = Job.open(data, load_config(preset, config, overrides), store, trains=trains, splits=trains)
    rows, needed = forecast(job, trains=trains)
    print_table(["stage", "cached", "to compute", "why"], rows)
    for failure in job.corpus.failed_videos()[:10]:
        say(f"Cannot be read: {failure['video']}: {failure['reason']}", "yellow")
    say(f"\nDisk: about {size(needed)} more in {store}, which has {size(free_bytes(job.features))} free.")


def evaluate(
    finished: options.Finished,
    data: Annotated[Path | None, Argument(help="Other data to score. By default, the run's own.")] = None,
    overrides: options.Overrides = None,
    store: options.RunStore = None,
    out: Annotated[Path | None, Option(help="Where the results go. By default, under OUT/evaluations/.")] = None,
) -> None:
    """Score a finished run. Data without splits is all predicted, and scored where it has answers."""
    from livlr.extractors.errors import LivlrError
    from livlr.flows.runs import as_flow, evaluate_run
    from livlr.pipeline.finished import FinishedRun
    from livlr.pipeline.outputs import EVALUATIONS, holding

    opened = FinishedRun.open(finished, overrides or [], store)
    if out and (out / "model.json").exists():
        raise LivlrError(f"{out} holds a trained model. Give --out another folder, or leave it out.")
    job = opened.job(data)
    out = out or finished / EVALUATIONS / job.data.resolve().stem
    with holding(out.absolute()) as held, showing_progress() as progress:
        summary = as_flow(partial(evaluate_run, opened, job, held, progress), "evaluate")
    print_summary(summary)
    say(f"\nPredictions: {out / 'predictions.jsonl'}\nReport: {out / 'report.html'}")


def ablate(
    data: options.Data,
    preset: options.Preset = "default",
    config: options.ConfigFile = None,
    overrides: options.Overrides = None,
    store: options.Store = DEFAULT_STORE,
    out: options.Out = Path("livlr-ablation"),
    table: Annotated[
        list[str] | None, Option(help="III, IV, VI, VII or heads (Figure 3). May be repeated. By default, all.")
    ] = None,
    seeds: Annotated[int, Option(min=1, help="Trainings of each row.")] = 3,
) -> None:
    """Run the paper's ablations over one set of features, each with several seeds."""
    from livlr.flows.ablation import run_ablations
    from livlr.pipeline.config.loading import load_config

    with showing_progress() as progress:
        tables = run_ablations(
            data, load_config(preset, config, overrides or []), store, out, table or [], seeds, progress
        )
    say(tables)
    tell(f"Written to {out}")


def demo(
    folder: Annotated[Path, Option("--out", help="Where its data, store and run go.")] = Path("livlr-demo"),
    overrides: options.Overrides = None,
) -> None:
    """Make a small synthetic dataset, run everything on it with the lite preset, and ask about a new video."""
    from livlr.pipeline.asking import Answerer
    from livlr.pipeline.demo import SETTINGS, make_demo

    tell(
        f"Making a synthetic dataset in {folder / 'data'}: coloured shapes that move. "
        "It shows that all works, not how well."
    )
    video, answers = make_demo(folder / "data")
    run(folder / "data", "lite", None, [*SETTINGS, *(overrides or [])], folder / "store", folder / "run")
    say(f"\nAsking about {video}, which is not in the dataset:")
    for (question, truth), found in zip(
        answers.items(), Answerer(folder / "run").ask_all(video, list(answers)), strict=True
    ):
        say(f"  {question} {found.answer} ({found.alternatives[0].probability:.0%}; the truth is {truth})")


def serve(
    root: Annotated[
        Path, Option(envvar="LIVLR_ROOT", help="What relative paths in a run's parameters start from.")
    ] = Path(),
    device: Annotated[
        str, Option(envvar="LIVLR_DEVICE", help="cpu, cuda or cuda:N, unless a run sets its own.")
    ] = "auto",
    port: Annotated[int, Option(min=1, max=65535, help="For the server that it starts if Prefect has none.")] = 4200,
    check: Annotated[bool, Option("--check", help="Only make sure that the device is there.")] = False,
) -> None:
    """Register the deployment videoqa/livlr and run what is asked of it, on a server of its own if Prefect has none."""
    from livlr.extractors.compute import Compute
    from livlr.pipeline.config.loading import load_config

    tell(f"Runs will use {Compute.choose(load_config(overrides=[f'device={device}']).device)}.")
    if check:
        return
    from livlr.flows.deployment import serve_deployment
    from livlr.flows.server import prefect_api

    with prefect_api(port) as variables:
        if variables:
            tell(f"Prefect's UI is at http://127.0.0.1:{port}. To start runs from another shell:")
            say("export " + " ".join(f"{name}={shlex.quote(value)}" for name, value in variables.items()))
        serve_deployment(root, device)
