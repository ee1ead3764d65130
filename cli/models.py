"""`livlr models`: looking after weights."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from livlr.cli import options
from livlr.cli.terminal import print_table, say

app = typer.Typer(help="Look after the pretrained weights.", no_args_is_help=True)


@app.command("list")
def list_models(
    preset: options.Preset = "default", config: options.ConfigFile = None, overrides: options.Overrides = None
) -> None:
    """Show the files that a preset needs, where each comes from, and whether it is here."""
    from livlr.pipeline.config.loading import load_config
    from livlr.pipeline.stages.weights import local_copy, needed_checkpoints

    settings, rows = load_config(preset, config, overrides or []), []
    for setting, checkpoint in needed_checkpoints(settings, settings.stages).items():
        path = local_copy(settings, setting) or checkpoint.cached()
        rows.append(
            [
                checkpoint.name,
                setting,
                "not fetched" if path is None else path if path.exists() else f"missing: {path}",
                checkpoint.address,
            ]
        )
    print_table(["name", "setting for a local copy", "here", "published at"], rows)


@app.command()
def fetch(
    preset: options.Preset = "default", config: options.ConfigFile = None, overrides: options.Overrides = None
) -> None:
    """Download what a preset needs, and check its digests."""
    from livlr.pipeline.config.loading import load_config
    from livlr.pipeline.stages.weights import find_weights

    weights = find_weights(load_config(preset, config, overrides or []))
    print_table(
        ["setting", "SHA-256", "path"],
        ([setting, weights.digests[setting][0], path] for setting, path in weights.paths.items()),
    )


@app.command()
def verify(
    preset: options.Preset = "default",
    config: options.ConfigFile = None,
    overrides: options.Overrides = None,
    image: Annotated[
        Path | None, Option(help="A local copy of the photograph of the horse that the checks use.")
    ] = None,
) -> None:
    """Run each extractor on its published example, in float32 and in the precision that runs will use."""
    from livlr.pipeline.config.loading import load_config
    from livlr.pipeline.verification import verify_extractors

    passed = True
    for check in verify_extractors(load_config(preset, config, overrides or []), image):
        say(f"{'ok    ' if check.passed else 'FAILED'}  {check.name}: {check.found}", "" if check.passed else "red")
        passed &= check.passed
    if not passed:
        raise typer.Exit(1)


@app.command()
def engine(
    python: Annotated[str, Option(help="A Python 3.10 to build it from.")] = "python3.10",
    folder: Annotated[
        Path | None, Option(help="Where to build it. By default, in livlr's cache, where runs look.")
    ] = None,
) -> None:
    """Set up the environment of roles.engine = "allennlp" from its pins (about 2.5 GB)."""
    from livlr.extractors.roles.allennlp_engine import install_engine

    say(install_engine(python, folder))
