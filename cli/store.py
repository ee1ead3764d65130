"""`livlr store`: looking after features."""

import sys
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from livlr.cli import options
from livlr.cli.terminal import print_table, say, showing_progress, size
from livlr.pipeline.config import DEFAULT_STORE

app = typer.Typer(help="Look after the store of features and models.", no_args_is_help=True)


@app.command("list")
def list_entries(store: options.Store = DEFAULT_STORE) -> None:
    """Show what the store holds."""
    from livlr.pipeline.store.upkeep import describe, entries, open_store

    found = entries(open_store(store))
    rows = (
        [own.stage, own.folder.name[:8], *describe(own), size(own.size), f"{own.used:%Y-%m-%d %H:%M}"] for own in found
    )
    print_table(["stage", "key", "items", "settings", "size", "last used"], rows)
    say(f"{size(sum(own.size for own in found))} in all.")


@app.command()
def verify(store: options.Store = DEFAULT_STORE) -> None:
    """Check every checksum. A damaged shard is set aside, so that the next run computes its items again."""
    from livlr.pipeline.store.upkeep import open_store, verify_store

    with showing_progress() as progress:
        checked, problems = verify_store(open_store(store), progress)
    for problem in problems:
        say(problem, "yellow")
    say(f"Checked {checked:,} shards and results: {len(problems):,} damaged.")
    if problems:
        raise typer.Exit(1)


@app.command()
def prune(
    store: options.Store = DEFAULT_STORE,
    older_than: Annotated[float, Option(min=0, help="Remove what no run has used for this many days.")] = 30,
    yes: Annotated[bool, Option("--yes", help="Remove without asking.")] = False,
) -> None:
    """Show what is damaged, left over or long unused, and then offer to remove it. What a running job needs stays."""
    from livlr.pipeline.store.upkeep import open_store, prunable, remove_unused

    opened = open_store(store)
    found = prunable(opened, older_than)
    if not found:
        say("Nothing to remove.")
        return
    print_table(
        ["would remove", "size", "because"],
        ([path.relative_to(opened.root), size(count), why] for path, count, why in found),
    )
    if yes or (sys.stdin.isatty() and typer.confirm("Remove these?", err=True)):
        say(f"Removed {size(remove_unused(opened, older_than, [path for path, _, _ in found]))}.")
    else:
        say("Nothing was removed. Add --yes to remove these.")


@app.command()
def export(
    data: options.Data,
    target: Annotated[Path, Argument(help="The HDF5 file to write; with --format npy, the folder.")],
    kind: Annotated[
        Literal["hdf5", "npy"], Option("--format", help="One file with a group for each video, or a folder for each.")
    ] = "hdf5",
    preset: options.Preset = "default",
    config: options.ConfigFile = None,
    overrides: options.Overrides = None,
    store: options.Store = DEFAULT_STORE,
) -> None:
    """Write the visual features of a dataset's videos, by the videos' names, for use without livlr."""
    from livlr.pipeline.config.loading import load_config
    from livlr.pipeline.export import export_features
    from livlr.pipeline.job import Job

    job = Job.open(data, load_config(preset, config, overrides or []), store, trains=False, splits=False)
    written, missing = export_features(job, target, as_npy=kind == "npy")
    for name in missing[:10]:
        say(f"Not in the store, so left out: {name}", "yellow")
    say(f"Wrote {written:,} of {written + len(missing):,} videos to {target}.")
