"""Public benchmarks, in the folders that they are downloaded as. Any of a benchmark's splits may be absent."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from livlr.extractors.errors import LivlrError
from livlr.pipeline.datasets.records import Cue, Dataset, Question
from livlr.pipeline.datasets.subtitles import plain_text
from livlr.pipeline.datasets.tables import Row, load_json, read_table
from livlr.pipeline.reading import read_text, tidy
from livlr.pipeline.video.clips import Clip

SPLITS = ("train", "val", "test")
VIDEO_SUFFIXES = {".mp4", ".avi", ".mkv", ".webm", ".mov"}


class Download:
    """A benchmark's folder. People arrange its parts differently, so they are looked for by name, three levels deep."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.entries: dict[str, Path] = {}
        level = [root]
        for _ in range(3):
            found = [entry for folder in level for entry in sorted(os.scandir(folder), key=lambda entry: entry.name)]
            self.entries = {entry.name.lower(): Path(entry) for entry in found} | self.entries
            # An episode's folder holds nothing but its thousand frames.
            level = [
                Path(entry) for entry in found if entry.is_dir() and not re.match(r"\.|__|s\d\de\d\d$", entry.name)
            ]
        self.videos = {path.stem: path for path in self.entries.values() if path.suffix.lower() in VIDEO_SUFFIXES}

    def get(self, name: str) -> Path | None:
        return self.entries.get(name.lower())

    def splits(self, pattern: str) -> dict[str, Path]:
        return {split: path for split in SPLITS if (path := self.get(pattern.format(split)))}

    def rows(self, dataset: Dataset, columns: Sequence[str], read: Callable[[str, int, Row], Question]) -> Dataset:
        """Fill `dataset` from the files of its splits."""
        for split, path in self.splits(dataset.split_file).items():
            for index, (number, row) in enumerate(read_table(path, columns, dataset.problems)):
                try:
                    dataset.questions.append(read(split, index, row))
                except (LookupError, ValueError) as error:
                    dataset.problems.append(
                        f"{path}, row {number}: it is not as {dataset.benchmark} has it ({error!r})."
                    )
        return dataset


def read_benchmark(folder: Path) -> Dataset | None:
    download = Download(folder)
    if files := download.splits("{}_qa.json"):
        # The two share their files' names, and only MSRVTT-QA gives each video a category.
        is_msrvtt = "category_id" in read_text(next(iter(files.values())), 1 << 30)[:4096]
        return _msrvtt(download) if is_msrvtt else _msvd(download)
    if download.splits("knowit_data_{}.csv"):
        return _knowit(download)
    if any(b"qid" in path.read_bytes()[:1024] for path in download.splits("{}.csv").values()):
        return _nextqa(download)
    return None


@contextmanager
def _published(path: Path) -> Iterator[None]:
    try:
        yield
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise LivlrError(f"{path} is not laid out as it is published ({error!r}). Download it again.") from error


def _open_ended(
    download: Download, dataset: Dataset, video_of: Callable[[str], tuple[str, Clip, str | None]]
) -> Dataset:
    def read(split: str, index: int, row: Row) -> Question:
        name, clip, source = video_of(row["video_id"])
        kind = row["question"].split()[0].lower()
        return Question(row["id"], name, clip, row["question"], row["answer"], split, kind, source=source)

    return download.rows(dataset, ("id", "video_id", "question", "answer"), read)


def _msrvtt(download: Download) -> Dataset:
    captions: dict[str, list[Cue]] = defaultdict(list)
    sources: dict[str, str | None] = {}
    names = ("train_val_videodatainfo.json", "test_videodatainfo.json")
    merged = download.get("MSRVTT_data.json")
    for path in [merged] if merged else filter(None, map(download.get, names)):
        with _published(path):
            content = load_json(path)
            sources |= {video["video_id"]: video.get("url") for video in content["videos"]}
            for sentence in content["sentences"]:
                captions[sentence["video_id"]].append(Cue(tidy(sentence["caption"])))

    @cache
    def video_of(number: str) -> tuple[str, Clip, str | None]:
        name, in_test = f"video{number}", int(number) >= 7010
        if captions and not merged and not download.get(names[in_test]):
            raise LivlrError(
                f"{download.root} has captions for some videos, but {names[in_test]} is missing. "
                f"Add it, or remove {names[not in_test]}."
            )
        expected = download.root / ("TestVideo" if in_test else "TrainValVideo") / f"{name}.mp4"
        return name, Clip(download.videos.get(name, expected)), sources.get(name)

    dataset = Dataset([], captions, benchmark="MSRVTT-QA", split_file="{}_qa.json", captions_give_answers=True)
    return _open_ended(download, dataset, video_of)


def _msvd(download: Download) -> Dataset:
    clip_names = {}
    if mapping := download.get("youtube_mapping.txt"):
        with _published(mapping):
            clip_names = {
                short: name for name, short in map(str.split, filter(str.strip, read_text(mapping).splitlines()))
            }
    elif not any(re.fullmatch(r"vid\d+", name) for name in download.videos):
        raise LivlrError(
            f"{download.root} is MSVD-QA, but youtube_mapping.txt is missing. "
            "It is a download of its own, and says which clip each question is about."
        )
    captions = {}
    if path := download.get("captions_msvd.json"):
        with _published(path):
            captions = {name: [Cue(tidy(text)) for text in texts] for name, texts in load_json(path).items()}

    @cache
    def video_of(number: str) -> tuple[str, Clip, str | None]:
        name = clip_names[f"vid{number}"] if clip_names else f"vid{number}"
        path = (
            download.videos.get(name)
            or download.videos.get(f"vid{number}")
            or download.root / "YouTubeClips" / f"{name}.avi"
        )
        return name, Clip(path), name.rsplit("_", 2)[0]

    dataset = Dataset([], captions, benchmark="MSVD-QA", split_file="{}_qa.json", captions_give_answers=True)
    return _open_ended(download, dataset, video_of)


def _knowit(download: Download) -> Dataset:
    dataset = Dataset([], benchmark="KnowIT VQA", split_file="knowit_data_{}.csv")

    def read(split: str, index: int, row: Row) -> Question:
        scene = row["scene"]
        episode, _, first, last = scene.split("_")
        clip = Clip(download.get(episode) or download.root / "Frames" / episode, numbers=(int(first), int(last)))
        turns = map(plain_text, re.split(r"<br ?/?>", row.get("subtitle", "")))
        dataset.captions.setdefault(scene, [Cue(turn) for turn in turns if turn])
        choices = {str(number): row[f"answer{number}"] for number in range(1, 5)}
        answer, kind, knowledge = choices[row["idxcorrect"]], row.get("qtype"), row.get("reason", "")
        return Question(
            f"{split}-{index}",
            scene,
            clip,
            row["question"],
            answer,
            split,
            kind,
            tuple(choices.values()),
            knowledge,
            episode,
        )

    return download.rows(dataset, ("question", "answer1", "idxcorrect", "scene"), read)


def _nextqa(download: Download) -> Dataset:
    groups = {"causal": ("CW", "CH"), "temporal": ("TN", "TC"), "descriptive": ("DC", "DL", "DO")}
    dataset = Dataset([], benchmark="NExT-QA", split_file="{}.csv", type_groups=groups)
    mapping = download.get("map_vid_vidorID.json")
    places = load_json(mapping) if mapping else {}

    def read(split: str, index: int, row: Row) -> Question:
        name = row["video"]
        clip = Clip(download.videos.get(name) or download.root / "NExTVideo" / f"{places.get(name, name)}.mp4")
        choices = {str(number): row[f"a{number}"] for number in range(5)}
        answer = choices.get(row["answer"], row["answer"])  # NExT-GQA's copy has the text in place of the index
        if answer not in choices.values():
            raise ValueError(f"the answer {answer} is not among the choices")
        kind = "TN" if row["type"] == "TP" else row["type"]  # as the official scorer counts them
        return Question(
            f"{name}_{row['qid']}",
            name,
            clip,
            row["question"],
            answer,
            split,
            kind,
            tuple(choices.values()),
            source=name,
        )

    return download.rows(dataset, ("video", "question", "answer", "qid", "a0"), read)
