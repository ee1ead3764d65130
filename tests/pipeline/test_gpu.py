"""The stages on CUDA, from generated videos to answers. They need no Prefect and no download."""

import json
import random
from contextlib import contextmanager

import pytest
import torch
from media import make_dataset, read_table, write_table
from torch.testing import assert_close

from livlr.extractors.compute import Compute
from livlr.pipeline.config.loading import load_config
from livlr.pipeline.job import Job
from livlr.pipeline.progress import Progress
from livlr.pipeline.stages.extraction import Extractor
from livlr.pipeline.stages.networks import Networks, within_memory
from livlr.pipeline.stages.planning import plan_clips, plan_texts
from livlr.pipeline.stages.weights import find_weights
from livlr.pipeline.training.checkpoint import Checkpoint
from livlr.pipeline.training.evaluation import evaluate
from livlr.pipeline.training.loading import load_batches
from livlr.pipeline.training.stage import train
from livlr.pipeline.training.team import Team
from livlr.pipeline.training.trainer import Trainer

pytestmark = pytest.mark.gpu
EXACT = ["precision=float32", "model.dropout=0", "train.drop_streams=0"]
VARIANTS = pytest.mark.parametrize("variant", ["paper", "plus"])
KINDS = pytest.mark.parametrize("kind", ["open", "choices"])


@pytest.fixture(scope="module")
def job(tmp_path_factory, fast):
    """Makes jobs, and extracts what the store lacks for them."""
    root = tmp_path_factory.mktemp("gpu")
    tables = {"open": make_dataset(root / "open"), "choices": make_dataset(root / "choices")}
    options = {"colour": ["red", "green", "blue"], "animal": ["dog", "cat"]}
    rows = read_table(table := tables["choices"] / "questions.csv")
    write_table(table, [row | {f"choice_{i}": own for i, own in enumerate(options[row["type"]], 1)} for row in rows])

    def make(*overrides, kind="open"):
        own = Job.open(tables[kind], load_config("lite", None, [*fast, "device=cuda", *overrides]), root / "store")
        extract, features, corpus = Extractor(own.features), own.features, own.corpus
        for work in plan_clips(features, corpus.keys).work:
            extract(work)
        for work in plan_texts(features, corpus.questions, features.phrases(corpus.keys.values())).work:
            extract(work)
        extract.release()
        return own

    return make


def trainer(job):
    return Trainer(job, Team(Compute.choose(job.config.device, job.config.precision)))


def loaded(trainer, batch):
    return next(load_batches(trainer.collate, [batch], trainer.compute))


def gradients(trainer, batch):
    trainer.gradients(batch, loaded(trainer, batch), len(batch))
    return torch.cat([parameter.grad.flatten() for parameter in trainer.parameters]).cpu()


@contextmanager
def memory_limit(extra_bytes):
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(
        (torch.cuda.memory_reserved() + extra_bytes) / torch.cuda.mem_get_info()[1]
    )
    try:
        yield
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)


@KINDS
@pytest.mark.parametrize("precision", ["bfloat16", "float16", "float32"])
def test_a_model_learns_on_the_gpu_and_the_cpu_gives_its_answers(job, kind, precision):
    own = job(f"precision={precision}", kind=kind)
    store, key, predictions = own.features.store, own.train_key(), {}
    train(own, key, Progress())
    for device in ("cuda", "cpu"):
        reader = job(f"precision={precision}", f"device={device}", kind=kind)
        evaluate(reader, store.folder("train", key), key + device, Progress())
        lines = (store.folder("evaluate", key + device) / "predictions.jsonl").read_text().splitlines()
        predictions[device] = list(map(json.loads, lines))
    assert sum(row["correct"] for row in predictions["cuda"]) >= 0.8 * len(predictions["cuda"])
    for ours, expected in zip(*predictions.values(), strict=True):
        assert ours == expected | {"probability": pytest.approx(expected["probability"], abs=2e-4)}


@KINDS
@VARIANTS
def test_gradients_are_the_cpus(job, kind, variant, monkeypatch):
    monkeypatch.setattr("livlr.model.comparing.HEAD_WITHHELD", 0)  # each device draws its own random numbers
    gpu, cpu = (trainer(job(*EXACT, f"model.variant={variant}", f"device={own}", kind=kind)) for own in ("cuda", "cpu"))
    gpu.keep_features()
    assert gpu.collate.resident["objects", "features"].table.is_cuda
    assert_close(gradients(gpu, gpu.training[:12]), gradients(cpu, cpu.training[:12]), atol=1e-4, rtol=1e-3)


@KINDS
@VARIANTS
def test_a_step_never_waits_for_the_gpu(job, kind, variant):
    own = trainer(job(f"model.variant={variant}", kind=kind))
    own.keep_features()
    batch = own.training[:12]
    own.step(batch, loaded(own, batch), len(batch))
    torch.cuda.set_sync_debug_mode("error")
    try:
        loss = own.step(batch, loaded(own, batch), len(batch))
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert loss.isfinite()


def test_an_interrupted_training_goes_on(job, tmp_path):
    def stop(history):
        if len(history) == 2:
            raise KeyboardInterrupt

    settings, seen = ["train.epochs=4", "precision=float16"], []
    with pytest.raises(KeyboardInterrupt):
        trainer(job(*settings)).fit(Checkpoint(tmp_path / "a"), Progress(), stop)
    trainer(job(*settings)).fit(Checkpoint(tmp_path / "a"), Progress(), lambda history: seen.append(history[-1]))
    assert [epoch.epoch for epoch in seen] == [3, 4]


def test_training_that_really_runs_out_of_memory_keeps_its_gradients(job):
    own = trainer(job(*EXACT, "model.variant=paper", "model.width=512"))
    batch = random.Random(0).choices(own.training, k=4096)
    before = torch.cuda.memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    expected = gradients(own, batch)
    with memory_limit((torch.cuda.max_memory_allocated() - before) // 2):
        assert_close(gradients(own, batch), expected, atol=1e-4, rtol=1e-2)
    assert own.parts > 1


def test_extraction_that_really_runs_out_of_memory_keeps_its_features(fast):
    config = load_config("lite", None, [*fast, "device=cuda"])
    network = Networks(config, find_weights(config)).appearance
    frames = torch.randint(255, (256, 48, 64, 3), dtype=torch.uint8).numpy()
    expected, size = network(frames), network.batch_size
    with memory_limit(300e6):
        found = within_memory(network, frames)
    assert network.batch_size < size
    assert torch.cosine_similarity(torch.tensor(found), torch.tensor(expected)).min() > 0.999
