"""The paper's comparisons, as changes to the settings, and the tables of their results."""

import io
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from livlr.extractors.errors import LivlrError
from livlr.model.architecture import LINGUISTIC, VISUAL
from livlr.pipeline.config.schema import Config
from livlr.pipeline.store.files import publishing, write_json, write_text

FILES = ("ablation.md", "ablation.json", "heads.png")
TITLES = {
    "III": "Table III: the text",
    "IV": "Table IV: fusion",
    "VI": "Table VI: streams",
    "VII": "Table VII: the encoders' graphs",
    "heads": "Figure 3: heads of the question attention",
}


@dataclass
class Row:
    table: str
    name: str
    overrides: list[str]
    skipped: str = ""
    """Why it cannot be run on this data with these settings."""
    accuracies: list[float] = field(default_factory=list)
    """On the test split, one for each seed."""
    parameters: int = 0
    caveat: str = ""

    @property
    def spread(self) -> float:
        return statistics.stdev(self.accuracies) if len(self.accuracies) > 1 else 0.0


def ablation_rows(config: Config, tables: Sequence[str], *, has_context: bool) -> list[Row]:
    if unknown := [table for table in tables if table not in TITLES]:
        raise LivlrError(f'There is no table "{unknown[0]}". Choose from {", ".join(TITLES)}.')
    no_context = "" if has_context and config.model.reads else "it needs the text streams, and questions with a context"
    rows = [
        Row("III", "subtitles (the video's text)", ["text.source=video"], no_context),
        Row("III", "knowledge (the question's context)", ["text.source=context"], no_context),
    ]
    fusions = {"davl": "DaVL", "gcn": "plain GCN", "coattention": "co-attention", "concat": "concatenation"}
    rows += [Row("IV", name, [f"model.fusion={fusion}"]) for fusion, name in fusions.items()]
    for streams in (VISUAL, LINGUISTIC, ("image", "sentence"), ("object", "role"), VISUAL + LINGUISTIC):
        skipped = "" if set(streams) <= set(config.model.streams) else "model.streams leaves one of these out"
        rows += [
            Row(
                "VI",
                f"{' + '.join(streams)}, {fusions[fusion]}",
                [f"model.streams={','.join(streams)}", f"model.fusion={fusion}"],
                skipped,
            )
            for fusion in ("gcn", "davl")
        ]
    no_graph = "" if {"object", "role"} & set(config.model.streams) else "neither stream that has a graph is used"
    rows += [
        Row("VII", "graphs", ["model.graphs=true"], no_graph),
        Row("VII", "two linear layers", ["model.graphs=false"], no_graph),
    ]
    for heads in (1, 4, 8, 16, 32):
        rows.append(
            Row(
                "heads",
                str(heads),
                [f"model.heads={heads}"],
                "model.width is not a multiple of it" if config.model.width % heads else "",
            )
        )
    return [row for row in rows if not tables or row.table in tables]


def render_tables(rows: Sequence[Row], config: Config) -> str:
    """Markdown."""
    shape = config.model
    lines = [
        f"Test accuracy of `{shape.variant}` at width {shape.width}, with the streams {', '.join(shape.streams)}: "
        "the mean and standard deviation over seeds."
    ]
    for table in dict.fromkeys(row.table for row in rows):
        own = [row for row in rows if row.table == table]
        caveats = list(dict.fromkeys(row.caveat for row in own if row.caveat))
        lines += ["", f"## {TITLES[table]}", "", "| | Accuracy | Each seed | Parameters |", "|---|---|---|---|"]
        for row in own:
            if row.skipped:
                lines.append(f"| {row.name} | not run: {row.skipped} | | |")
                continue
            spread = f" ± {100 * row.spread:.1f}" if len(row.accuracies) > 1 else ""
            mark = f" ({caveats.index(row.caveat) + 1})" if row.caveat else ""
            each = ", ".join(f"{100 * accuracy:.1f}" for accuracy in row.accuracies)
            lines.append(
                f"| {row.name} | {100 * statistics.mean(row.accuracies):.1f}{spread}{mark} | {each} | "
                f"{row.parameters:,} |"
            )
        lines += [f"\n({number}) Scored {caveat}." for number, caveat in enumerate(caveats, 1)]
    return "\n".join(lines) + "\n"


def write_ablation(rows: Sequence[Row], config: Config, folder: Path) -> str:
    tables = render_tables(rows, config)
    write_text(folder / FILES[0], tables)
    write_json(folder / FILES[1], [vars(row) for row in rows])
    if heads := [row for row in rows if row.table == "heads" and not row.skipped]:
        with publishing(folder / FILES[2]) as temporary:
            temporary.write_bytes(_draw_heads(heads))
    return tables


def _draw_heads(rows: Sequence[Row]) -> bytes:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6, 3.6), layout="constrained")
    axes = figure.subplots()
    means, spreads = [100 * statistics.mean(row.accuracies) for row in rows], [100 * row.spread for row in rows]
    axes.errorbar([row.name for row in rows], means, spreads, fmt="o-", capsize=4)
    axes.set(xlabel="heads", ylabel="test accuracy (%), ± one standard deviation")
    axes.set_title(rows[0].caveat and f"Scored {rows[0].caveat}", fontsize=8)
    figure.savefig(picture := io.BytesIO(), format="png", dpi=130)
    return picture.getvalue()
