"""From raw video to ResNet-101 shards, and the bottom-up detector. Weights are seeded stand-ins of the full size."""

import shutil
from pathlib import Path

import cv2
import numpy as np
import torch
import torchvision
from generated import BERT, Work, media, standins
from torchvision.transforms import v2

from livlr.extractors.compute import Compute
from livlr.extractors.images import IMAGENET_MEAN, IMAGENET_STD
from livlr.pipeline.config.loading import load_config
from livlr.pipeline.stages.extraction import Extractor
from livlr.pipeline.stages.features import Features
from livlr.pipeline.stages.networks import Networks
from livlr.pipeline.stages.planning import plan_clips
from livlr.pipeline.stages.weights import find_weights
from livlr.pipeline.store.keys import video_digests
from livlr.pipeline.video.clips import Clip

FRAMES = 64
VIDEOS, DETECTED_FRAMES = (16, 32) if torch.cuda.is_available() else (2, 1)


def _videos(folder: Path, height: int, width: int, seconds: int) -> None:
    """H.264 at 30 frames a second, of a picture that pans."""
    standins.resnet(folder / "resnet101.pth", "resnet101")
    for number in range(VIDEOS):
        wide = cv2.resize(standins.picture(height // 4, width // 2, number).numpy(), (2 * width, height))
        frames = [wide[:, start : start + width] for start in np.linspace(0, width, 30 * seconds, dtype=int)]
        media.write_video(folder / f"{number}.mp4", frames, rate=30, options={"preset": "veryfast"})


def small_videos(folder: Path) -> None:
    _videos(folder, 240, 320, 15)


def large_videos(folder: Path) -> None:
    _videos(folder, 1080, 1920, 15)


def opencv_and_torchvision(folder: Path, precision: str) -> Work:
    device, network = Compute.choose().device, torchvision.models.resnet101()
    network.load_state_dict(torch.load(folder / "resnet101.pth"))
    network.fc = torch.nn.Identity()
    network.to(device).eval()
    prepare = v2.Compose(
        [
            v2.ToImage(),
            v2.Resize((224, 224)),
            v2.ToDtype(torch.float32, scale=True),
            v2.Normalize(IMAGENET_MEAN, IMAGENET_STD),
        ]
    )

    @torch.no_grad()
    def work() -> int:
        for video in sorted(folder.glob("*.mp4")):
            capture = cv2.VideoCapture(str(video))
            total = int(capture.get(cv2.CAP_PROP_FRAME_COUNT))
            wanted, frames = {int((k + 0.5) * total / FRAMES) for k in range(FRAMES)}, []
            for index in range(total):
                _, frame = capture.read()
                if index in wanted:
                    frames.append(prepare(cv2.cvtColor(frame, cv2.COLOR_BGR2RGB)))
            features = [
                network(batch.to(device)) for batch in torch.stack(frames).split(16 if device.type == "cpu" else 64)
            ]
            np.save(video.with_suffix(".npy"), torch.cat(features).cpu().numpy())
        return VIDEOS * FRAMES

    return work


def appearance(folder: Path, precision: str) -> Work:
    settings = [f"frames.count={FRAMES}", "model.streams=image", f"appearance.weights={folder / 'resnet101.pth'}"]
    config = load_config("default", None, [*BERT, *settings, f"precision={precision}"])
    features = Features.open(config, folder / "store")
    extract = Extractor(features)

    def work() -> int:
        shutil.rmtree(features.store.root, ignore_errors=True)
        features.store.refresh()
        plan = plan_clips(features, video_digests(map(Clip, sorted(folder.glob("*.mp4")))))
        return FRAMES * sum(extract(own).computed["appearance"] for own in plan.work)

    return work


def detector(folder: Path) -> None:
    (folder / "overrides.txt").write_text("\n".join(standins.bottom_up(folder)))


def objects(folder: Path, precision: str, engine: str = "native") -> Work:
    overrides = [
        *(folder / "overrides.txt").read_text().splitlines(),
        f"precision={precision}",
        f"objects.engine={engine}",
    ]
    config = load_config("default", None, overrides)
    detect = Networks(config, find_weights(config, ["objects"])).objects
    frames = np.stack([standins.picture(600, 800, seed).numpy() for seed in range(DETECTED_FRAMES)])
    return lambda: len(detect(frames))


def detectron2(folder: Path, precision: str) -> Work:
    return objects(folder, precision, "detectron2")
