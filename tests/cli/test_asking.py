import json
import re
import shutil

import h5py
import numpy as np
import pytest
import standins
from commands import livlr, predictions_of, sets
from media import ROOT, colour_video, numbered, read_table, write_table, write_video
from PIL import Image

from livlr.cli.terminal import plain
from livlr.pipeline.asking import Answerer
from livlr.pipeline.stages import networks
from livlr.pipeline.video.clips import Clip
from livlr.pipeline.video.decoding import sample_clip

COLOUR, ANIMAL = "what colour is it?", "who runs?"


def ask(project, finished, video, *arguments, status=0):
    output = livlr("ask", finished.out, video, *arguments, "--store", project.store, "--json", status=status)
    return output if status else [json.loads(line) for line in output.splitlines()]


def test_a_video_of_the_dataset_gets_the_evaluations_prediction_from_a_moved_model_and_no_store(finished, tmp_path):
    answerer = Answerer(shutil.copytree(finished.out, tmp_path / "moved"), store=tmp_path / "empty")
    rows = read_table(finished.data / "questions.csv")
    for row in predictions_of(finished.out):
        answer = answerer.ask(finished.data / rows[int(row["id"])]["video"], row["question"])
        assert (answer.answer, answer.alternatives[0].probability) == (
            row["prediction"],
            pytest.approx(row["probability"], abs=0.02),
        )


def test_a_new_video_with_several_questions_text_and_choices(project, finished, tmp_path):
    video = colour_video(tmp_path / "new.avi", "green", 1000)
    (tmp_path / "new.srt").write_text("1\n00:00:00,000 --> 00:00:01,000\na cat runs\n")
    (tmp_path / "other.txt").write_text("a dog runs\n")
    colour, animal = ask(project, finished, video, COLOUR, ANIMAL)
    assert (colour["answer"], animal["answer"]) == ("green", "cat")
    assert set(colour) == {"answer", "alternatives"} and set(colour["alternatives"][0]) == {"answer", "probability"}
    assert ask(project, finished, video, ANIMAL, "--text", tmp_path / "other.txt")[0]["answer"] == "dog"
    (chosen,) = ask(project, finished, video, COLOUR, "--choice", "Red", "--choice", "Green", "--choice", "mauve")
    assert [own["answer"] for own in chosen["alternatives"]] == ["Green", "Red", "mauve"]


def test_a_second_question_does_no_extraction(project, finished, tmp_path, monkeypatch):
    video = colour_video(tmp_path / "new.avi", "red", 1000)
    ask(project, finished, video, COLOUR)
    for stage in ("appearance", "objects"):
        monkeypatch.delattr(networks.Networks, stage)
    assert ask(project, finished, video, "what is the colour?")[0]["answer"]


def test_mistakes_get_one_message(project, finished, tmp_path):
    video = finished.data / "v0.avi"
    assert "absent.mp4 cannot be read" in ask(project, finished, tmp_path / "absent.mp4", COLOUR, status=1)
    assert "knows none of those choices" in ask(
        project, finished, video, COLOUR, "--choice", "x", "--choice", "y", status=1
    )
    assert "the video ends at" in ask(project, finished, video, COLOUR, "--start", "1:00", status=1)
    assert "the question is empty" in ask(project, finished, video, " ", status=1)
    assert "cannot change once" in ask(project, finished, video, COLOUR, "--set", "frames.count=4", status=1)
    other = standins.detr(tmp_path / "detr", queries=5)
    assert "objects.weights differs" in ask(
        project, finished, video, COLOUR, "--set", f"objects.weights={other}", status=1
    )
    assert "holds no finished run" in livlr("ask", tmp_path, video, COLOUR, status=1)


def test_the_documented_python_examples_run(project, fast, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    project.data.rename("my-videos")
    project.store.rename("livlr-store")
    colour_video(tmp_path / "new.mp4", "red", 1000)
    code = "\n".join(re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "python.md").read_text(), re.DOTALL))
    exec(code.replace('["train.seed=0"]', repr(fast)), {})
    assert "\nred " in capsys.readouterr().out


def test_inspect_saves_frames_without_a_network_and_draws_a_sheet(tmp_path, fast, monkeypatch):
    video = write_video(tmp_path / "a.mp4", numbered(20))
    (tmp_path / "a.txt").write_text("a dog runs for $5 or $\\x\n")
    livlr("inspect", video, *sets(*fast), "--out", tmp_path / "sheet.svg")
    assert "a dog runs for $ 5" in (sheet := (tmp_path / "sheet.svg").read_text()) and "1.50 s" in sheet
    monkeypatch.delattr(networks, "Networks")
    livlr("inspect", video, "--frames", 3, "--save-frames", tmp_path / "frames")
    saved = [np.asarray(Image.open(tmp_path / "frames" / f"00{number}.png")) for number in range(3)]
    np.testing.assert_array_equal(saved, sample_clip(Clip(video), 3).images)


def test_roles_gives_a_line_for_each_line(tmp_path, fast):
    (tmp_path / "lines.txt").write_text("a dog doesn't run.\n\nlast\n")
    for flag, first in (
        ((), ["a", "dog", "does", "n't", "run", "."]),
        (["--pre-split"], ["a", "dog", "doesn't", "run."]),
    ):
        lines = livlr("roles", tmp_path / "lines.txt", *sets(*fast), "--json", *flag).splitlines()
        assert [json.loads(line)["words"] for line in lines] == [first, [], ["last"]]


def test_export_by_video_name_stays_inside_its_target(project, finished, tmp_path):
    (project.data / "sub").mkdir()
    rows = [{"video": video, "question": "q?"} for video in ("../v1.avi", "a/v0.avi", "absent.avi")]
    (project.data / "sub" / "a").mkdir()
    shutil.copy(project.data / "v0.avi", project.data / "sub" / "a")
    table = write_table(project.data / "sub" / "q.csv", rows)
    assert "Wrote 2 of 3" in livlr("store", "export", table, tmp_path / "f.h5", *project.options())
    livlr("store", "export", table, tmp_path / "npy", "--format", "npy", *project.options())
    expected = Answerer(finished.out, store=project.store).features(project.data / "v0.avi")
    with h5py.File(tmp_path / "f.h5") as file:
        np.testing.assert_array_equal(file["a/v0.avi/objects"], expected["objects"]["features"])
        assert ((file["a/v0.avi/classes"][()] != b"") == expected["objects"]["mask"]).all()
    np.testing.assert_array_equal(np.load(tmp_path / "npy/a/v0.avi/appearance.npy"), expected["appearance"]["features"])
    assert len(list((tmp_path / "npy").rglob("appearance.npy"))) == 2
    assert "exists already" in livlr("store", "export", table, tmp_path / "f.h5", *project.options(), status=1)


def test_the_terminal_obeys_nothing_in_users_text(tmp_path):
    assert plain("[red]a\x1b[2J").plain == "[red]a\\x1b[2J"
    table = write_table(tmp_path / "q.csv", [{"video": "[bold]=1+1<script>[/oops]", "question": "q?"}])
    assert "[bold]=1+1<script>[/oops] cannot be read" in livlr("check", table, status=1)
