"""The commands that start no flow: ask, check, inspect and roles."""

from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from livlr.cli import options
from livlr.cli.terminal import print_json, say, showing_progress

Video = Annotated[Path, Argument(help="A video file, a GIF or a folder of frames.")]


def ask(
    finished: options.Finished,
    video: Video,
    questions: Annotated[list[str], Argument(metavar="QUESTION...", help="One question or several.")],
    choice: Annotated[list[str] | None, Option(help="An answer to choose among. Repeat it for each.")] = None,
    text: options.TextFile = None,
    context: Annotated[str, Option(help="Text for this question alone.")] = "",
    start: options.Start = None,
    end: options.End = None,
    overrides: options.Overrides = None,
    store: options.RunStore = None,
    as_json: options.Json = False,
) -> None:
    """Answer questions about a raw video with a finished run. With --json, each answer is one line."""
    from livlr.pipeline.asking import Answerer

    answerer = Answerer(finished, overrides or [], store)
    answers = answerer.ask_all(video, questions, choices=choice or [], text=text, context=context, start=start, end=end)
    for question, answer in zip(questions, answers, strict=True):
        if as_json:
            print_json(asdict(answer))
            continue
        if len(questions) > 1:
            say(question, "dim")
        say(answer.answer, "bold")
        say("  " + ", ".join(f"{own.answer} {own.probability:.0%}" for own in answer.alternatives), "dim")


def check(
    data: options.Data,
    preset: options.Preset = "default",
    config: options.ConfigFile = None,
    overrides: options.Overrides = None,
    as_json: options.Json = False,
) -> None:
    """List everything that is wrong with a dataset. It loads no network, and exits with 1 if there is a problem."""
    from livlr.pipeline.config.loading import load_config
    from livlr.pipeline.datasets.checking import check_dataset

    with showing_progress() as progress:
        questions, problems = check_dataset(data, load_config(preset, config, overrides or []), progress)
    if as_json:
        fields = ("id", "video", "question", "answer", "split", "type", "choices")
        print_json(
            {"questions": [{name: getattr(q, name) for name in fields} for q in questions], "problems": problems}
        )
    else:
        splits = Counter(q.split if q.answer is not None else "without an answer" for q in questions)
        counts = "".join(f", {count:,} {split}" for split, count in splits.items())
        with_text = sum(bool(question.sentences) for question in questions)
        say(
            f"{len(questions):,} questions about {len({q.video for q in questions}):,} videos{counts}; "
            f"{with_text:,} have text."
        )
        for problem in problems:
            say(problem, "yellow")
        say(f"Problems: {len(problems):,}" if problems else "No problems.")
    if problems:
        raise Exit(1)


def inspect(
    video: Video,
    frames: Annotated[int | None, Option(min=1, help="How many frames to sample. By default, the preset's.")] = None,
    save_frames: Annotated[
        Path | None, Option(help="Only write the frames here, as 000.png and so on. No network is loaded.")
    ] = None,
    out: Annotated[
        Path | None, Option(help="The picture to write. By default, the video's name with .inspect.png.")
    ] = None,
    text: options.TextFile = None,
    start: options.Start = None,
    end: options.End = None,
    preset: options.Preset = "lite",
    config: options.ConfigFile = None,
    overrides: options.Overrides = None,
) -> None:
    """Draw what the extractors see: the sampled frames with their objects, and the role graphs of the video's text."""
    from livlr.pipeline.config.loading import load_config
    from livlr.pipeline.datasets.own import time_range
    from livlr.pipeline.inspection import draw_inspection, write_frames
    from livlr.pipeline.video.clips import Clip

    settings = load_config(preset, config, [*(overrides or []), *([f"frames.count={frames}"] if frames else [])])
    clip = Clip(video.absolute(), *time_range(start, end))
    if save_frames:
        for path, time in write_frames(clip, settings, save_frames):
            say(f"{path}  {time:.3f} s")
    else:
        out = out or Path(f"{video.resolve().stem}.inspect.png")
        draw_inspection(clip, text, settings, out)
        say(out)


def roles(
    file: Annotated[Path, Argument(help="One sentence a line.")],
    preset: options.Preset = "lite",
    config: options.ConfigFile = None,
    overrides: options.Overrides = None,
    pre_split: Annotated[bool, Option("--pre-split", help="Split words on spaces alone.")] = False,
    as_json: options.Json = False,
) -> None:
    """Label the semantic roles of each line of a file. With --json, each line in gives one line out."""
    from livlr.pipeline.config.loading import load_config
    from livlr.pipeline.inspection import label_lines

    for words, frames in label_lines(file, load_config(preset, config, overrides or []), pre_split=pre_split):
        if as_json:
            print_json({"words": words, "frames": [asdict(frame) for frame in frames]})
            continue
        say(" ".join(words), "bold")
        for frame in frames:
            say("  " + " ".join(f"[{role}: {' '.join(words[start:end])}]" for role, start, end in frame.spans()))
