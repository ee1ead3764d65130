"""Kill a run with SIGKILL at random moments, and check that it ends as an undisturbed run does.

python benchmarks/soak.py [--kills 20] [--seed 0] EMPTY_FOLDER
"""

import argparse
import io
import os
import random
import time
from pathlib import Path

import psutil
import torch
from generated import commands, media, standins

from livlr.flows.server import prefect_api

SHARD_VIDEOS = 2


def shards(store: Path) -> set[Path]:
    return set(store.glob("*/*/*.h5"))


def epochs(store: Path) -> int:
    """How many the checkpoint holds."""
    saved = [torch.load(io.BytesIO(path.read_bytes()[4:])) for path in store.glob("train/*/checkpoint")]
    return len(saved[0][1]) if saved else 0


def soak(folder: Path, kills: int, rng: random.Random, variables: dict[str, str]) -> None:
    data, store = media.make_dataset(folder / "data", 4 * kills + 16), folder / "store"
    own = [f"extract.shard_videos={SHARD_VIDEOS}", f"train.epochs={4 * kills + 10}", "device=cpu"]
    options = ["--preset", "lite", *commands.sets(*standins.lite_weights(folder / "weights"), *media.FAST, *own)]

    def start(store: Path, out: str):
        return commands.spawn(
            "run", data, *options, "--store", store, "--out", folder / out, env=os.environ | variables
        )

    commands.finish(start(folder / "calm-store", "calm"))
    for kill in range(kills):
        phase, progress = (
            ("extraction", lambda: len(shards(store))) if kill < kills / 2 else ("training", lambda: epochs(store))
        )
        kept, trained, before = shards(store), epochs(store), progress()
        run = start(store, "out")
        commands.wait_until(lambda: progress() > before, 600)  # noqa: B023 (it is called at once)
        time.sleep(rng.uniform(0, 0.25))
        helpers = psutil.Process(run.pid).children(recursive=True)
        run.kill()
        assert run.wait() == -9, "the run ended before it could be killed"
        assert not psutil.wait_procs(helpers, 10)[1], "a helper outlived the run"
        assert kept <= shards(store) and epochs(store) >= trained, "finished work was lost"
        print(f"killed during {phase}, with {len(shards(store))} shards and {epochs(store)} epochs kept", flush=True)

    trained = epochs(store)
    assert f"Training goes on after epoch {trained}." in commands.finish(start(store, "out"))
    assert len(shards(store)) == len(shards(folder / "calm-store")), "a shard was computed twice"
    for name in ("predictions.jsonl", "model.safetensors"):
        assert (folder / "out" / name).read_bytes() == (folder / "calm" / name).read_bytes(), f"{name} differs"
    print("The predictions and the model are those of the undisturbed run.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    with prefect_api() as variables:
        soak(arguments.folder.absolute(), arguments.kills, random.Random(arguments.seed), variables)
