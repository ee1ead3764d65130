import random
from collections import Counter
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from livlr.extractors.compute import Compute
from livlr.extractors.errors import LivlrError
from livlr.extractors.roles.frames import Span
from livlr.pipeline.config.loading import load_config
from livlr.pipeline.datasets.records import Question
from livlr.pipeline.job import Job
from livlr.pipeline.progress import Progress
from livlr.pipeline.stages.networks import within_memory
from livlr.pipeline.training.checkpoint import Checkpoint
from livlr.pipeline.training.metrics import interval
from livlr.pipeline.training.prediction import Predictor
from livlr.pipeline.training.role_graphs import role_graph
from livlr.pipeline.training.sampling import evaluation_batches, training_batches
from livlr.pipeline.training.schedule import Schedule
from livlr.pipeline.training.team import Team
from livlr.pipeline.training.trainer import Trainer
from livlr.pipeline.video.clips import Clip

EXACT = ["precision=float32", "model.dropout=0", "train.drop_streams=0"]


@pytest.fixture
def trainer(finished, fast):
    def make(*overrides):
        job = Job.open(finished.data, load_config("lite", None, fast), finished.store)
        changed = load_config("lite", None, [*fast, *overrides])
        return Trainer(Job(job.data, changed, job.corpus, job.features), Team(Compute.choose("cpu", changed.precision)))

    return make


@given(
    st.lists(st.tuples(st.integers(0, 40), st.booleans()), min_size=1, max_size=300),
    st.integers(1, 64),
    st.integers(1, 9),
)
def test_batches_hold_every_question_once_and_one_kind_each(rows, size, per_video):
    questions = [Question("", "", Clip(Path(str(video))), "", choices=("a", "b") * choices) for video, choices in rows]
    training = training_batches(questions, size, per_video, random.Random(0))
    for batches in (training, evaluation_batches(questions)):
        assert sorted(index for batch in batches for index in batch) == list(range(len(rows)))
        assert all(len({rows[index][1] for index in batch}) == 1 for batch in batches)
    assert max(map(len, training)) <= size


def test_training_batches_group_by_video():
    questions = [Question("", "", Clip(Path(str(index % 100))), "") for index in range(2400)]
    videos = [
        len({questions[index].clip for index in batch})
        for batch in training_batches(questions, 240, 8, random.Random(0))
    ]
    assert min(videos) >= 20 and max(videos) <= 30


def test_the_schedule_fits_the_dataset_and_the_papers_is_fixed():
    small, large = (Schedule.fit(load_config("lite"), count) for count in (100, 100_000))
    assert (small.batch_size, large.batch_size) == (16, 256) and small.epochs > 3 * large.epochs
    paper = Schedule.fit(load_config("paper-msrvtt"), 100)
    assert [paper.rate(epoch, 0, 1) for epoch in (0, 59, 60, 69, 70)] == pytest.approx([1, 1, 0.1, 0.1, 0.01])


def test_the_role_graph():
    man, auxiliary = Span("ARG0", 0, 2), (2, Span("V", 2, 3))
    spans = [
        auxiliary,
        (4, man),
        (4, Span("ARGM-NEG", 3, 4)),
        (4, Span("V", 4, 5)),
        (6, man._replace(role="R-ARG0")),
        (6, Span("V", 6, 7)),
    ]
    graph = role_graph(spans, 7)
    assert graph.nodes == [Span("V", 4, 5), man, Span("NOUN", 3, 4), Span("V", 6, 7)]
    assert graph.edges == [(0, 1), (1, 2), (1, 3), (0, 4), (4, 2)]
    assert role_graph([auxiliary], 7) == role_graph([], 7) == ([Span("NOUN", 0, 7)], [(0, 1)])
    many = role_graph(
        [(v, Span(role, v + k, v + k + 1)) for v in range(0, 30, 3) for k, role in enumerate(["V", "ARG0", "ARG1"])], 30
    )
    assert Counter(node.role == "V" for node in many.nodes) == {True: 4, False: 6}


def test_the_interval_resamples_videos_and_covers_the_truth():
    rng, videos = np.random.default_rng(0), np.arange(1000) // 10
    right = rng.random(100).repeat(10) < 0.6
    (low, high), (alone_low, alone_high) = interval(right, videos), interval(right, np.arange(1000))
    assert (high - low) / (alone_high - alone_low) == pytest.approx(10**0.5, rel=0.15)
    samples = [interval(rng.random(1000) < rng.beta(6, 4, 100).repeat(10), videos) for _ in range(100)]
    assert 88 <= sum(low <= 0.6 <= high for low, high in samples) <= 99
    assert interval(np.ones(6, bool), range(6)) == pytest.approx((0.61, 1), abs=0.01)


def test_a_questions_own_text_reaches_no_other(trainer):
    own = trainer(*EXACT)
    question, model = own.training[0], own.model.eval()
    others = [
        question._replace(sentences=sentences) for sentences in ((), ("a cat runs",), ("a dog runs", "a cat runs"))
    ]
    together = model(*own.collate([question, *others, *own.training[5:9]]))
    for row, alone in zip(together, [question, *others], strict=False):
        assert_close(row, model(*own.collate([alone]))[0], atol=1e-4, rtol=1e-4)
    assert not torch.allclose(together[1], together[2])


def test_features_that_fit_stay_on_the_device_and_give_the_same_batches(trainer, monkeypatch):
    own = trainer()
    batch = own.validation[::-1] + own.training[:5]
    expected, questions, cpu = own.collate(batch), own.training + own.validation, torch.device("cpu")
    own.collate.keep(questions, cpu, 18 * expected[0].appearance[0].nbytes)
    assert list(own.collate.resident) == [("appearance", "features")]
    monkeypatch.setattr("livlr.pipeline.training.resident.BYTES_AT_ONCE", 50_000)
    own.collate.keep(questions, cpu, 1e9)
    monkeypatch.delattr("os.preadv")
    assert_close(list(map(asdict, own.collate(batch))), list(map(asdict, expected)), atol=0, rtol=0)


class Stop(Exception):
    pass


def test_a_resumed_training_equals_an_unbroken_one(trainer, tmp_path):
    def stop(history):
        if len(history) == 2:
            raise Stop

    unbroken = (first := trainer("train.epochs=4")).fit(Checkpoint(tmp_path / "a"), Progress(), len)
    with pytest.raises(Stop):
        trainer("train.epochs=4").fit(Checkpoint(tmp_path / "b"), Progress(), stop)
    seen = []
    resumed = (second := trainer("train.epochs=4")).fit(
        Checkpoint(tmp_path / "b"), Progress(), lambda history: seen.append(len(history))
    )
    assert seen == [3, 4]
    assert_close((resumed, second.model.state_dict()), (unbroken, first.model.state_dict()), atol=0, rtol=0)


def test_the_epoch_kept_is_the_best_on_validation(trainer, tmp_path):
    own, accuracies, states = trainer("train.epochs=3"), iter([0.2, 0.9, 0.5]), []
    own.validate = lambda: (next(accuracies), 1.0)
    kept = own.fit(Checkpoint(tmp_path / "a"), Progress(), lambda _: states.append(own.model.token[0].weight.clone()))
    assert own.card.best_epoch == 2 and torch.equal(kept["token.0.weight"], states[1])


def holds_only(count, call):
    def limited(encoded, questions, *rest):
        if len(questions.text) > count:
            raise torch.OutOfMemoryError
        return call(encoded, questions, *rest)

    return limited


def test_out_of_memory_in_training_keeps_the_batch_and_in_evaluation_the_answers(trainer):
    roomy, cramped = trainer(*EXACT), trainer(*EXACT)
    cramped.model.answer = holds_only(5, cramped.model.answer)
    for own in (roomy, cramped):
        own.gradients(own.training[:16], own.collate(own.training[:16]), 16)
    assert (roomy.parts, cramped.parts) == (1, 4)
    assert_close([p.grad for p in cramped.parameters], [p.grad for p in roomy.parameters], atol=1e-5, rtol=1e-3)
    first, second = (
        Predictor(own.model, own.card, own.collate, own.compute).rank(own.training)[""] for own in (roomy, cramped)
    )
    assert [ranking[0][0] for ranking in first] == [ranking[0][0] for ranking in second]


def test_out_of_memory_in_extraction_halves_the_batch():
    class Network:
        batch_size = 64

        def __call__(self, room):
            if self.batch_size > room:
                raise torch.OutOfMemoryError
            return self.batch_size

    assert within_memory(Network(), 20) == 16
    with pytest.raises(LivlrError, match="too little free memory"):
        within_memory(Network(), 0)


def test_a_loss_that_is_not_finite_stops_with_its_cause(trainer, tmp_path):
    with pytest.raises(LivlrError, match=r"The loss became nan .* Lower train\.learning_rate"):
        trainer("train.learning_rate=1e30").fit(Checkpoint(tmp_path / "a"), Progress(), len)
