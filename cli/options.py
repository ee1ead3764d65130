"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Data = Annotated[Path, Argument(help="A table of questions, a folder that holds questions.*, or a benchmark's folder.")]
Finished = Annotated[Path, Argument(metavar="OUT", help="The folder of a finished run.")]
Preset = Annotated[str, Option(help="default, lite, paper-msrvtt or paper-knowit.")]
ConfigFile = Annotated[Path | None, Option("--config", help="A TOML file of settings, applied over the preset.")]
Overrides = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="A setting, applied last. May be repeated.")
]
Store = Annotated[Path, Option(envvar="LIVLR_STORE", help="Where features and models are cached.")]
RunStore = Annotated[Path | None, Option(help="Where features are cached. By default, where the run had them.")]
Out = Annotated[Path, Option(help="Where the results go.")]
DryRun = Annotated[bool, Option("--dry-run", help="Say what is cached, what would be computed and why, and stop.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Start = Annotated[str | None, Option(help="Use the video from here: seconds or mm:ss.")]
End = Annotated[str | None, Option(help="Use the video up to here.")]
TextFile = Annotated[
    Path | None, Option("--text", help="Subtitles (.srt, .vtt) or plain text, in place of the video's own.")
]
