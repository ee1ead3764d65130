"""Rough costs in disk and time, known before anything is computed."""

import time
from collections.abc import Iterable
from functools import cache

from livlr.pipeline.config.schema import Config

SHARD_SECONDS, SHARD_BYTES, SHARD_VIDEOS = 120, 256 << 20, 256


def item_bytes(config: Config, stage: str) -> int:
    """Of one clip's features; for `tokens`, of one character's, at four characters a token."""
    frame = 2 * 2048 * config.frames.count
    return {"appearance": frame, "objects": frame * config.objects.count * 101 // 100, "tokens": 2 * 768 // 4}[stage]


def seconds_per_video(config: Config, stages: Iterable[str]) -> float:
    """From each network's arithmetic for a 4:3 frame, and this machine's rate."""
    settings = config.objects
    area = settings.short_side**2 * 4 / 3 / (600 * 800)
    gflop = {
        "appearance": {"resnet50": 8.2, "resnet101": 15.6}[config.appearance.model],
        "objects": 110 * area if settings.model == "detr" else 150 * area + 5.9 * settings.proposals,
    }
    precision = "float32" if settings.engine == "detectron2" else config.precision
    return (
        config.frames.count
        * sum(gflop.get(stage, 0) for stage in stages)
        / (0.7 * matrix_rate(config.device, precision))
    )


def videos_per_shard(config: Config, stages: tuple[str, ...]) -> int:
    """Few enough that a killed run loses little, and that a shard is small in memory."""
    if config.extract.shard_videos != "auto":
        return config.extract.shard_videos
    by_size = SHARD_BYTES // sum(item_bytes(config, stage) for stage in stages)
    return max(1, min(SHARD_VIDEOS, by_size, int(SHARD_SECONDS / seconds_per_video(config, stages))))


@cache
def matrix_rate(device: str, precision: str, tries: int = 3) -> float:
    """GFLOP/s of a matrix product, at its best."""
    import torch

    from livlr.extractors.compute import Compute

    compute = Compute.choose(device, precision)
    size = 4096 if compute.on_gpu else 1024
    matrix, times = torch.ones(size, size, device=compute.device, dtype=compute.dtype), []
    for _ in range(tries):
        started = time.perf_counter()
        (matrix @ matrix)[0, 0].item()
        times.append(time.perf_counter() - started)
    return 2 * size**3 / min(times) / 1e9


def slow_start_notice(config: Config, clips: int) -> str | None:
    """What someone who starts the large detector without a GPU should know at once."""
    if not clips or "objects" not in config.stages or config.objects.model == "detr" or config.extract.ray_address:
        return None
    from livlr.extractors.compute import Compute

    if Compute.choose(config.device, config.precision).on_gpu:
        return None
    seconds = clips * seconds_per_video(config, config.stages)
    amount, unit = next(
        (seconds / size, unit)
        for size, unit in ((86400, "days"), (3600, "hours"), (60, "minutes"), (1, "seconds"))
        if seconds >= 2 * size or size == 1
    )
    return (
        f"There is no GPU in use: extracting {clips:,} videos will take roughly {amount:.0f} {unit}. "
        "--preset lite is made for a CPU."
    )
