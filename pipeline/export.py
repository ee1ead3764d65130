"""Visual features by the videos' names, for people who want only the features."""

import json
from pathlib import Path
from urllib.parse import quote

import h5py
import numpy as np

from livlr.extractors.errors import LivlrError
from livlr.pipeline.datasets.records import Question
from livlr.pipeline.job import Job
from livlr.pipeline.stages.planning import VISUAL_STAGES
from livlr.pipeline.store.files import publishing
from livlr.pipeline.store.shards import Item


def export_features(job: Job, target: Path, *, as_npy: bool) -> tuple[int, list[str]]:
    """Returns how many clips were written, and the names of those that the store lacks."""
    if target.exists():
        raise LivlrError(f"{target} exists already. Export to a new name.")
    stages = [stage for stage in VISUAL_STAGES if stage in job.features.keys]
    keys = {_name(question): job.corpus.keys.get(question.clip, "") for question in job.corpus.questions}
    held = {
        name: key for name, key in keys.items() if stages and all(key in job.features.shelf(stage) for stage in stages)
    }
    if not held:
        raise LivlrError(
            f"{job.features.store.root} has none of these videos under these settings. "
            "Run `livlr extract` with the same ones first."
        )
    clips = ((_as_one_name(name), _arrays(job, stages, key)) for name, key in held.items())
    with publishing(target) as temporary:
        if as_npy:
            for name, arrays in clips:
                (temporary / name).mkdir(parents=True)
                for field, array in arrays.items():
                    np.save(temporary / name / f"{field}.npy", array)
        else:
            with temporary.open("w+b") as raw, h5py.File(raw, "w") as file:
                file.attrs["settings"] = json.dumps({stage: job.features.settings[stage] for stage in stages})
                for name, arrays in clips:
                    file.create_group(name).update(arrays)
    return len(held), [name for name in keys if name not in held]


def _name(question: Question) -> str:
    _, start, end, _ = question.clip
    return (
        question.video
        if start is None and end is None
        else f"{question.video}#t={start or 0:.15g},{'' if end is None else f'{end:.15g}'}"
    )


def _as_one_name(name: str) -> str:
    """A relative path stays a path. Any other has its slashes escaped, so that it cannot lead out of the export."""
    parts = name.removeprefix("./").split("/")
    return quote(name, safe="").replace(".", "%2E", 1) if {"", ".", ".."} & set(parts) else "/".join(parts)


def _arrays(job: Job, stages: list[str], key: str) -> Item:
    arrays = {}
    for stage in stages:
        item = job.features.shelf(stage).item(key)
        arrays[stage] = item.pop("features")
        if stage == "objects":
            names = np.concatenate([item.pop("labels"), [[b"", b""]]])[np.where(item["mask"], item.pop("label"), -1)]
            item |= {"attributes": names[..., 0], "classes": names[..., 1]}
        arrays |= item
    return arrays
