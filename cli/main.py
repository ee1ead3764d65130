"""The `livlr` command. Each command imports what it needs when it runs, so that --help is quick."""

import errno
import gc
import logging
import os
import sys

import typer

from livlr.cli import looking, models, running, store
from livlr.cli.terminal import MessageHandler, tell
from livlr.extractors.errors import LivlrError

app = typer.Typer(
    help="Video question answering, from raw videos to a trained and evaluated LiVLR.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    running.demo,
    running.run,
    running.extract,
    running.evaluate,
    looking.ask,
    looking.check,
    looking.inspect,
    looking.roles,
    running.ablate,
    running.serve,
):
    app.command()(command)
app.add_typer(store.app, name="store")
app.add_typer(models.app, name="models")


def main() -> None:
    gc.set_threshold(100_000)  # by default the collector walks a large table's rows again and again as they are read
    logger = logging.getLogger("livlr")
    logger.handlers, logger.propagate = [MessageHandler()], False
    logger.setLevel(logging.INFO)
    if sys.argv[1:2] != ["serve"]:  # Prefect would log each task, and a traceback for each of a user's mistakes
        os.environ.setdefault("PREFECT_LOGGING_LEVEL", "CRITICAL")
    try:
        app(prog_name="livlr")
    except LivlrError as error:
        tell(f"Error: {error}", "red")
        sys.exit(1)
    except OSError as error:
        remedy = (
            " Free some space and run again: finished work is kept."
            if error.errno in (errno.ENOSPC, errno.EDQUOT)
            else ""
        )
        tell(f"Error: {error.strerror or error}{f' ({error.filename})' if error.filename else ''}.{remedy}", "red")
        sys.exit(1)
