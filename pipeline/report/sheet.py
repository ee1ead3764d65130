"""The picture that `livlr inspect` draws: frames with their objects, and under them each sentence's role graph."""

import textwrap
import warnings
from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from livlr.extractors.errors import LivlrError
from livlr.extractors.objects.detections import Detections
from livlr.extractors.roles.frames import Frame
from livlr.pipeline.training.role_graphs import EVENT, role_graph
from livlr.pipeline.video.clips import Sample

FRAME_COLUMNS, GRAPH_COLUMNS, INCHES, GRAPH_INCHES = 4, 2, 16, 2.1
COLOURS = matplotlib.color_sequences["tab10"]


def draw_sheet(
    title: str, sample: Sample, objects: list[Detections], sentences: list[tuple[list[str], list[Frame]]], target: Path
) -> None:
    if target.suffix.lower() not in (".png", ".jpg", ".jpeg", ".svg", ".pdf"):
        raise LivlrError(f"{target} is not the name of a picture. End it in .png, .jpg, .svg or .pdf.")
    height, width = sample.images.shape[1:3]
    frame_rows, graph_rows = -(-len(sample.order) // FRAME_COLUMNS), -(-len(sentences) // GRAPH_COLUMNS)
    heights = [min(2, height / width) * INCHES / FRAME_COLUMNS + 0.35] * frame_rows + [GRAPH_INCHES] * graph_rows
    # Users' text is not mathematics, and a script that the font lacks is not worth a warning for each letter.
    with matplotlib.rc_context({"text.parse_math": False}), warnings.catch_warnings(action="ignore"):
        figure = Figure(figsize=(INCHES, sum(heights) + 0.5), layout="constrained")
        figure.suptitle(title)
        grid = figure.add_gridspec(len(heights), FRAME_COLUMNS, height_ratios=heights)
        for number, (row, time) in enumerate(zip(sample.order, sample.times, strict=True)):
            axes = figure.add_subplot(grid[divmod(number, FRAME_COLUMNS)])
            step = max(1, width // 800)
            axes.imshow(sample.images[row, ::step, ::step], extent=(0, width, height, 0))
            axes.set_title(f"{time:.2f} s", fontsize=10)
            _draw_objects(axes, objects[row])
        span = FRAME_COLUMNS // GRAPH_COLUMNS
        for number, (words, frames) in enumerate(sentences):
            row, column = divmod(number, GRAPH_COLUMNS)
            _draw_graph(figure.add_subplot(grid[frame_rows + row, column * span : (column + 1) * span]), words, frames)
        for axes in figure.axes:
            axes.set_axis_off()
        target.parent.mkdir(parents=True, exist_ok=True)
        figure.savefig(target, dpi=100)


def _draw_objects(axes: Axes, found: Detections) -> None:
    for rank, ((x1, y1, x2, y2), phrase, score) in reversed(
        list(enumerate(zip(found.boxes, found.phrases, found.scores, strict=True)))
    ):
        colour = COLOURS[rank % len(COLOURS)]
        axes.add_patch(Rectangle((x1, y1), x2 - x1, y2 - y1, fill=False, edgecolor=colour, linewidth=1.5))
        label = {"facecolor": colour, "edgecolor": "none", "pad": 1}
        axes.text(
            x1,
            y1,
            f"{phrase} {score:.2f}",
            color="white",
            fontsize=8,
            va="top",
            bbox=label,
            clip_on=True,
            in_layout=False,
        )


def _draw_graph(axes: Axes, words: list[str], frames: list[Frame]) -> None:
    """The graph as the model gets it: the event on top, then what is joined to it, then the arguments."""
    graph = role_graph(((frame.predicate, span) for frame in frames for span in frame.spans()), len(words))
    middle = [node for other, node in graph.edges if other == EVENT]
    levels = [EVENT], middle, [node for node in range(1, len(graph.nodes) + 1) if node not in middle]
    labels = [" ".join(words), *(f"{role}: {' '.join(words[start:end])}" for role, start, end in graph.nodes)]
    places = {}
    for level, y, colour in zip(levels, (0.85, 0.52, 0.17), ("#e9ecf1", "#fde2c8", "#d6e4ff"), strict=True):
        for rank, node in enumerate(level):
            places[node] = ((rank + 0.5) / len(level), y)
            label = textwrap.fill(labels[node], 96 // len(level), max_lines=2, placeholder=" …")
            axes.text(
                *places[node],
                label,
                ha="center",
                va="center",
                fontsize=9,
                bbox={"boxstyle": "round", "facecolor": colour, "edgecolor": "none"},
                in_layout=False,
            )
    for ends in graph.edges:
        axes.plot(*zip(*(places[end] for end in ends), strict=True), color="grey", linewidth=1)
    axes.set(xlim=(0, 1), ylim=(0, 1))
