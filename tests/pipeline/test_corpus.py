import json
import shutil
import subprocess
import sys
from contextlib import closing

import av
import pytest
from commands import LIVLR, livlr
from hypothesis import given
from hypothesis import strategies as st
from media import colour_video, make_dataset, numbered, read_table, unpacked, write_table, write_video

from livlr.extractors.errors import LivlrError
from livlr.pipeline.config.loading import load_config
from livlr.pipeline.config.schema import Text
from livlr.pipeline.datasets.corpus import build_corpus, read_dataset
from livlr.pipeline.datasets.sentences import choose_sentences
from livlr.pipeline.datasets.splits import require_splits
from livlr.pipeline.datasets.subtitles import read_cues
from livlr.pipeline.video.decoders import Decoders

SRT = """\ufeff1\r
00:00:01,000 --> 00:00:04,000\r
<i>A man</i> <font color="#ff0000">waves</font>\r
at us.\r
\r
2\r
00:00:03,000 --> 00:00:05,000\r
{\\an8}Tom & 2 < 3\r
\r
3\r
00:01:00,000 --> 00:01:02,000\r
42\r
"""
VTT = """WEBVTT - a title

STYLE
::cue { color: red }

first
00:01.000 --> 00:04.000 align:start position:10%
<v Ann><c.loud>A man</c> <00:02.000>waves
at us.</v>

NOTE not for viewers

second
00:03.000 --> 00:05.000
Tom &amp; 2 &lt; 3

00:01:00.000 --> 00:01:02.000
42
"""
CUES = [("A man waves at us.", 1, 4), ("Tom & 2 < 3", 3, 5), ("42", 60, 62)]


def corpus_of(data, *overrides):
    config, dataset = load_config("lite", None, overrides), read_dataset(data)
    assert dataset.problems == []
    require_splits(dataset, config.splits)
    with closing(Decoders(60, 1)) as decoders:
        return build_corpus(dataset, config, decoders)


def table(folder, count, **columns):
    for number in range(count):
        (folder / f"{number}.avi").write_text(f"video {number}")
    return [{"video": f"{number}.avi", "question": "q?", "answer": "a", **columns} for number in range(count)]


def splits(folder, rows, *overrides):
    return [question.split for question in corpus_of(write_table(folder / "q.csv", rows), *overrides).questions]


def test_splits_follow_content_alone(tmp_path):
    rows = table(tmp_path, 200)
    first = splits(tmp_path, rows[:100])
    assert {split: round(first.count(split) / 100) for split in first} == {"train": 1, "val": 0, "test": 0}
    assert splits(tmp_path, rows, "train.seed=5")[:100] == first
    for number in range(100):
        shutil.copy(tmp_path / f"{number}.avi", tmp_path / f"copy {number}.avi")
    assert splits(tmp_path, [row | {"video": f"copy {row['video']}", "start": 3} for row in rows[:100]]) == first


def test_a_missing_val_comes_out_of_train_alone(tmp_path):
    rows = table(tmp_path, 100, split="train")
    found = splits(tmp_path, rows[:60] + [row | {"split": "test"} for row in rows[60:]])
    assert set(found[:60]) == {"train", "val"} and set(found[60:]) == {"test"}


def test_an_empty_split_follows_its_video_and_a_row_without_an_answer_has_none(tmp_path):
    rows = table(tmp_path, 30, split="test")
    extra = [rows[0] | {"split": ""}, rows[1] | {"split": "", "answer": ""}]
    assert splits(tmp_path, [rows[0], *(row | {"split": "train"} for row in rows[1:]), *extra])[-2:] == ["test", None]


def test_the_reported_split_never_chooses_the_epoch(tmp_path):
    rows = [row | {"split": "val" if number < 20 else "test"} for number, row in enumerate(table(tmp_path, 100))]
    found = splits(tmp_path, rows, "splits.train=test", "splits.test=val")
    assert set(found[:20]) == {"test"} and set(found[20:]) == {"train", "val"}
    with pytest.raises(LivlrError, match="must be different splits"):
        splits(tmp_path, rows, "splits.val=test")


def test_spellings_of_an_answer_are_one(tmp_path):
    rows = [
        row | {"answer": answer} for row, answer in zip(table(tmp_path, 4), ["Dog", "dog ", "dog", "NA"], strict=True)
    ]
    assert [q.answer for q in corpus_of(write_table(tmp_path / "q.csv", rows)).questions] == ["dog", "dog", "dog", "NA"]


@pytest.mark.parametrize(("name", "content"), [("a.srt", SRT), ("a.VTT", VTT)])
def test_subtitles_lose_their_markup_and_are_cut_to_the_range(tmp_path, name, content):
    (tmp_path / name).write_bytes(content.encode())
    assert read_cues(tmp_path / name) == CUES
    rows = [
        {"video": "a.avi", "question": "q?", "start": start, "end": end} for start, end in (("", ""), (4, 10), (20, 30))
    ]
    rows.append(rows[1] | {"context": "mine alone"})
    found = [q.sentences for q in corpus_of(write_table(tmp_path / "q.csv", rows)).questions]
    assert found == [tuple(text for text, _, _ in CUES), ("Tom & 2 < 3",), (), ("mine alone", "Tom & 2 < 3")]


@pytest.mark.parametrize("words", [2, 3, 4])
def test_the_times_of_single_words_are_not_taken_for_a_cue(tmp_path, words):
    line = "go" + "".join(f"<00:00:0{second}.000><c> on</c>" for second in range(2, words + 1))
    (tmp_path / "a.vtt").write_text(f"WEBVTT\n\n00:00:01.000 --> 00:00:06.000 align:start\n \n{line}\n")
    assert read_cues(tmp_path / "a.vtt") == [("go" + " on" * (words - 1), 1, 6)]


def test_a_bracket_that_is_never_closed_costs_no_cue(tmp_path):
    (tmp_path / "a.srt").write_text(
        "1\n00:00:01,000 --> 00:00:02,000\na <b here\n\n2\n00:00:03,000 --> 00:00:04,000\nyes\n"
    )
    assert read_cues(tmp_path / "a.srt") == [("a <b here", 1, 2), ("yes", 3, 4)]


def test_a_text_track_inside_the_file_is_read(tmp_path):
    (tmp_path / "source.srt").write_bytes(SRT.encode())
    sources = [
        av.open(str(path)) for path in (write_video(tmp_path / "source.mp4", numbered(5)), tmp_path / "source.srt")
    ]
    with av.open(str(tmp_path / "a.mkv"), "w") as file:
        targets = [file.add_stream_from_template(source.streams[0]) for source in sources]
        for source, target in zip(sources, targets, strict=True):
            for packet in (packet for packet in source.demux() if packet.size):
                packet.stream = target
                file.mux(packet)
    data = write_table(tmp_path / "q.csv", [{"video": "a.mkv", "question": "q?", "end": 10}])
    assert corpus_of(data).questions[0].sentences == ("A man waves at us.", "Tom & 2 < 3")


@given(st.integers(1, 200), st.integers(1, 30))
def test_sentences_are_chosen_from_across_the_clip(total, count):
    chosen = list(map(int, choose_sentences(map(str, range(total)), "", Text(sentences=count))))
    assert len(set(chosen)) == min(total, count) and chosen == sorted(chosen)
    assert chosen[0] <= total / count and chosen[-1] >= total - 1 - total / count


def test_the_longest_sentences_and_long_text():
    assert choose_sentences(["a b c", "a", "a b", "a b c"], "", Text(sentences=2, choose="longest")) == ("a b c", "a b")
    transcript = " ".join(f"This is sentence {number}." for number in range(100))
    pieces = choose_sentences([transcript], "", Text())
    assert " ".join(pieces) == transcript and all(len(piece) <= 300 and piece.endswith(".") for piece in pieces)


def test_check_lists_every_problem_at_once(tmp_path):
    data = make_dataset(tmp_path / "data", 12)
    assert "No problems" in livlr("check", data)
    shutil.copy(data / "v0.avi", data / "copy.avi")
    (data / "v1.avi").write_text("no video")
    (data / "v2.avi").unlink()
    colour_video(data / "new.avi", "red", 99)
    (data / "new.srt").write_text("no cues")
    rows = [
        row | {"id": number} for number, row in enumerate(read_table(data / "questions.csv")) if row["split"] != "val"
    ]
    extra = [
        {"id": 0},
        {"id": "a", "video": "copy.avi"},
        {"id": "b", "choice_1": "x", "choice_2": "y"},
        {"id": "c", "video": "new.avi"},
    ]
    write_table(data / "questions.csv", rows + [rows[-1] | change for change in extra])
    report = json.loads(livlr("check", data, "--json", "--set", "splits.val_share=0", status=1))
    causes = [
        "also that of row 2",
        "not among its choices",
        "new.srt has no cue",
        "v1.avi cannot",
        "v2.avi cannot",
        "val split is empty",
        "v0.avi in test and copy.avi in train",
    ]
    assert [cause in problem for cause, problem in zip(causes, report["problems"], strict=True)] == [True] * 7
    assert report["questions"][0] == {
        "id": "0",
        "video": "v0.avi",
        "question": "what colour is it?",
        "answer": "red",
        "split": "test",
        "type": "colour",
        "choices": [],
    }


@pytest.mark.parametrize("command", ["--help", "check"])
def test_help_and_check_import_neither_torch_nor_prefect(tmp_path, command):
    code = f"import atexit, sys; atexit.register(lambda: print({{'torch', 'prefect'}} & set(sys.modules))); {LIVLR[-1]}"
    result = subprocess.run(
        [sys.executable, "-c", code, command, make_dataset(tmp_path / "d", 12)],
        capture_output=True,
        text=True,
        check=True,
    )
    assert result.stdout.endswith("set()\n")


def counts(corpus):
    return {split: sum(q.split == split for q in corpus.questions) for split in ("train", "val", "test")}


def test_msvd_qa(tmp_path):
    folder = unpacked("msvd-qa", tmp_path)
    corpus = corpus_of(folder)
    assert counts(corpus) == {"train": 30933, "val": 6415, "test": 13157}
    assert (corpus.questions[0].video, corpus.questions[0].type) == ("-4wsuPCjDBc_5_15", "what")
    assert "a chipmunk is eating" in corpus.questions[0].sentences and "own captions" in corpus.caveat
    assert len(corpus.keys) == 3
    (folder / "captions_msvd.json").unlink()
    assert corpus_of(folder).caveat == ""
    (folder / "youtube_mapping.txt").unlink()
    with pytest.raises(LivlrError, match=r"youtube_mapping\.txt is missing"):
        read_dataset(folder)


def test_msrvtt_qa(tmp_path):
    folder = unpacked("msrvtt-qa", tmp_path)
    with pytest.raises(LivlrError, match=r"train_qa\.json is missing"):
        corpus_of(folder)
    corpus = corpus_of(folder, "splits.train=test", "splits.test=val")
    assert counts(corpus)["test"] == 12278 and len(corpus.questions) == 12278 + 72821 and len(corpus.keys) == 4
    assert not {q.source for q in corpus.usable("val")} & {q.source for q in corpus.usable("train")}
    assert all(question.sentences for question in corpus.questions)
    (folder / "test_videodatainfo.json").unlink()
    with pytest.raises(LivlrError, match=r"test_videodatainfo\.json is missing"):
        read_dataset(folder)


def test_knowit(tmp_path):
    folder = unpacked("knowit", tmp_path)
    corpus = corpus_of(folder, "splits.train=val")
    test = [question for question in corpus.questions if question.split == "test"]
    first = test[0]
    assert (first.answer, first.clip.numbers, first.clip.path) == (
        first.choices[0],
        (992, 1012),
        folder / "Frames" / "s01e01",
    )
    assert first.sentences[1] == "Leonard: Come on, you know how it is with breakups."
    assert (
        len(test) == 2361
        and sum(q.type == "knowledge" for q in test) == 1481
        and sum("None" in q.choices for q in test) == 1
    )
    assert corpus.caveat == "" and first.context not in first.sentences
    gold = corpus_of(folder, "splits.train=val", "text.source=context")
    assert "gold knowledge" in gold.caveat and gold.questions[0].sentences == (gold.questions[0].context,)


def test_next_qa(tmp_path):
    (folder := tmp_path / "download" / "nextqa").mkdir(parents=True)
    shutil.copy(unpacked("format-samples", tmp_path) / "nextqa_val.csv", folder / "val.csv")
    (video := folder.parent / "NExTVideo" / "0101" / "4010069381.mp4").parent.mkdir(parents=True)
    video.touch()
    dataset = read_dataset(folder.parent)
    first = dataset.questions[0]
    assert (len(dataset.questions), first.id, first.answer, first.clip.path) == (
        4996,
        "4010069381_6",
        "roll the handle",
        video,
    )
    assert {q.type for q in dataset.questions} == {kind for group in dataset.type_groups.values() for kind in group}
