"""What a rerun repeats, and what a run leaves."""

import json
import os
import shutil
import tomllib

import pytest
from commands import computed, livlr, predictions_of, summary_of
from media import colour_video, read_table, write_table
from prefect import get_client

from livlr.pipeline.stages import networks

TRAINING = {"train": 1, "evaluate": 1}


def change_rows(project, change):
    write_table(project.data / "questions.csv", change(read_table(project.data / "questions.csv")))


def without_phrases(counts):
    return {stage: count for stage, count in counts.items() if stage != "tokens"}


def test_a_run_learns_from_pixels_and_text_and_leaves_its_files(finished):
    summary, predictions = summary_of(finished.out), predictions_of(finished.out)
    assert without_phrases(computed(finished.out)) == {"appearance": 24, "objects": 24, "roles": 3, **TRAINING}
    test = summary["metrics"]["test"]
    assert test["questions"] == 12 and test["accuracy"] >= 0.9 and set(test["by_type"]) == {"colour", "animal"}
    assert test["commonest_answer_accuracy"] == 0.25
    assert max(test["accuracy_without_text"], test["accuracy_without_video"]) < test["accuracy"]
    assert test["interval"][0] < test["accuracy"] <= test["interval"][1]
    assert sum(row["correct"] for row in predictions if row["split"] == "test") / 12 == test["accuracy"]
    assert tomllib.loads((finished.out / "config.toml").read_text())["frames"]["count"] == 2
    assert summary["parameters"] > 0 and "Test accuracy" in finished.output


def test_a_rerun_after_a_move_computes_nothing_and_loads_no_network(project, finished, monkeypatch):
    monkeypatch.delattr(networks, "Networks")
    project.run("device=cpu", "extract.shard_videos=3")
    assert computed(project.out) == {} and summary_of(project.out)["stages"]["objects"]["cached"] == 24
    assert predictions_of(project.out) == predictions_of(finished.out)


def test_prefect_has_the_runs_artifacts_with_users_text_as_text(project):
    change_rows(project, lambda rows: [*rows, rows[0] | {"video": "<script>|[a](b).avi"}])
    project.run()
    with get_client(sync_client=True) as client:
        artifacts = {artifact.key: artifact.data for artifact in client.read_artifacts()}
    assert "Always the commonest answer" in artifacts["metrics-test"] and artifacts["curves"].startswith(
        "data:image/png"
    )
    assert "&#60;script&#62;&#124;&#91;a&#93;" in artifacts["failures"]


@pytest.mark.parametrize(
    ("override", "expected"),
    [
        ("train.seed=1", TRAINING),
        ("train.learning_rate=0.02", TRAINING),
        ("objects.count=2", {"objects": 24, **TRAINING}),
    ],
)
def test_a_new_setting_repeats_only_what_reads_it(project, override, expected):
    project.run(override)
    assert computed(project.out) == expected


def test_a_replaced_video_costs_one_video(project):
    colour_video(project.data / "v12.avi", "red", 1000)
    project.run()
    assert without_phrases(computed(project.out)) == {"appearance": 1, "objects": 1, **TRAINING}


@pytest.mark.parametrize(("row", "expected"), [(0, {"evaluate": 1}), (-1, TRAINING)])
def test_a_corrected_label_never_returns_a_stale_result(project, row, expected):
    change_rows(project, lambda rows: [own | {"answer": "purple"} if own is rows[row] else own for own in rows])
    project.run()
    assert computed(project.out) == expected
    assert ("purple" in json.loads((project.out / "model.json").read_text())["answers"]) == (row == -1)
    if row == 0:
        test = summary_of(project.out)["metrics"]["test"]
        assert test["in_vocabulary_questions"] == 11 and test["accuracy"] == pytest.approx(
            test["in_vocabulary_accuracy"] * 11 / 12
        )


def test_a_video_cut_short_is_named_counted_wrong_and_tried_again(project):
    video = colour_video(project.data / "v0.avi", "red", 1000)
    whole = video.read_bytes()
    os.truncate(video, len(whole) - 300)
    project.run()
    summary = summary_of(project.out)
    assert [failure["video"] for failure in summary["failures"]] == ["v0.avi"] and summary["stages"]["objects"][
        "failed"
    ] == 1
    assert [(row["prediction"], row["correct"]) for row in predictions_of(project.out)[:2]] == [(None, False)] * 2
    assert summary["metrics"]["test"]["questions"] == 12
    video.write_bytes(whole)
    project.run()
    assert summary_of(project.out)["failures"] == [] and computed(project.out)["appearance"] == 1


def test_too_many_failures_stop_before_training_and_keep_the_rest(project):
    for number in (10, 11):
        (project.data / f"v{number}.avi").unlink()
    colour_video(project.data / "v12.avi", "red", 1000)
    assert "2 of 24 videos cannot be read" in project.run(status=1)
    assert len(summary_of(project.out)["failures"]) == 2 and not (project.out / "model.json").exists()
    project.run("frames.max_failed=0.1")
    assert computed(project.out) == TRAINING


def test_text_alone_needs_no_video_and_a_row_without_an_answer_is_only_predicted(project):
    for video in project.data.glob("*.avi"):
        video.unlink()
    change_rows(project, lambda rows: [*rows, rows[-1] | {"answer": "", "split": ""}])
    project.run("model.streams=sentence")
    assert computed(project.out) == TRAINING and summary_of(project.out)["metrics"]["test"]["by_type"]["animal"] == 1
    last = predictions_of(project.out)[-1]
    assert (last["split"], last["answer"], last["prediction"], last["correct"]) == (None, None, "cat", None)


def test_multiple_choice_and_open_ended_questions_train_together(project):
    choices = {"choice_1": "blue", "choice_2": "red", "choice_3": "green"}
    change_rows(project, lambda rows: [row | choices if row["type"] == "colour" else row for row in rows])
    project.run("train.epochs=25")
    assert summary_of(project.out)["metrics"]["test"]["accuracy"] >= 0.9


def test_out_keeps_an_earlier_run_and_files_that_are_not_ours(project):
    project.run()
    first = (project.out / "model.safetensors").read_bytes()
    (project.out / "notes.txt").write_text("mine")
    project.run()
    assert not (project.out / "previous").exists()
    project.run("train.seed=1", "train.epochs=1")
    (earlier,) = (project.out / "previous").iterdir()
    assert (earlier / "model.safetensors").read_bytes() == first != (project.out / "model.safetensors").read_bytes()
    assert (project.out / "notes.txt").read_text() == "mine"

    shutil.rmtree(project.out)
    project.out.mkdir()
    (project.out / "report.html").write_text("mine")
    assert "no livlr run wrote" in project.run(status=1)
    assert (project.out / "report.html").read_text() == "mine"


def test_a_dry_run_says_what_and_why_and_changes_nothing(project):
    colour_video(project.data / "v12.avi", "red", 1000)
    before = sorted(project.store.rglob("*"))
    lines = [
        " ".join(line.split())
        for line in livlr("run", project.data, *project.options("objects.count=2"), "--dry-run").splitlines()
    ]
    assert lines[1:3] == ["appearance 23 1 new or changed videos", "objects 0 24 not as in the store: objects.count"]
    assert lines[5].startswith("train 0 1") and lines[-1].startswith("Disk: about")
    assert sorted(project.store.rglob("*")) == before


def test_extract_leaves_only_training_to_do(project):
    shutil.rmtree(project.store)
    livlr("extract", project.data, *project.options("extract.shard_videos=10"))
    assert len(list(project.store.glob("objects/*/*.h5"))) == 3
    project.run("train.epochs=1")
    assert computed(project.out) == TRAINING


def test_evaluate_repeats_the_score_and_on_other_data_flags_training_videos(project):
    project.run()
    livlr("evaluate", project.out)
    own = project.out / "evaluations" / "data"
    assert summary_of(own)["metrics"] == summary_of(project.out)["metrics"] and computed(own) == {}

    colour_video(project.data / "new.avi", "blue", 1000)
    rows = [("new.avi", "blue"), ("v12.avi", "red"), ("v1.avi", "")]
    other = write_table(
        project.data / "other.csv",
        [{"video": video, "question": "what colour is it?", "answer": answer} for video, answer in rows],
    )
    assert "videos that the model trained on: 1" in livlr("evaluate", project.out, other)
    found = [(row["prediction"], row["trained_on_video"]) for row in predictions_of(own.with_name("other"))]
    assert found == [("blue", False), ("red", True), ("green", False)]
    assert summary_of(own.with_name("other"))["metrics"]["test"]["questions"] == 2


def test_ablate_trains_every_row_once_over_one_set_of_features(project):
    change_rows(project, lambda rows: [row | {"context": "the man sleeps"} for row in rows])
    options = project.options("model.variant=paper", "model.width=32", "train.epochs=1")
    tables = livlr("ablate", project.data, *options, "--out", project.out, "--seeds", 1)
    rows = json.loads((project.out / "ablation.json").read_text())
    assert [sum(row["table"] == table for row in rows) for table in ("III", "IV", "VI", "VII", "heads")] == [
        2,
        4,
        10,
        2,
        5,
    ]
    assert all(len(row["accuracies"]) == 1 for row in rows) and "not run" not in tables
    assert (project.out / "heads.png").read_bytes().startswith(b"\x89PNG")
    assert len(list(project.store.glob("objects/*/*.h5"))) == 1 and len(list(project.store.glob("train/*"))) == 1 + 19
    assert "±" in livlr("ablate", project.data, *options, "--out", project.out, "--seeds", 2, "--table", "VII")
    assert len(list(project.store.glob("train/*"))) == 1 + 21
