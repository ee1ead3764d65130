"""The bottom-up checkpoint, or a user's own Faster R-CNN, in stock Detectron2 0.6. It runs in float32."""

from pathlib import Path
from typing import Any

import torch
from detectron2.config import get_cfg
from detectron2.modeling import build_model
from detectron2.structures import Boxes, ImageList
from torch import Tensor
from torch.nn import functional

from livlr.extractors.compute import Compute
from livlr.extractors.errors import LivlrError
from livlr.extractors.objects.bottom_up import PIXEL_MEAN, Regions
from livlr.extractors.objects.network import CANDIDATES, CLASSES, add_attribute_layers
from livlr.extractors.pretrained import load_strictly, read_state

ANCHORS_KEY = "proposal_generator.anchor_generator.cell_anchors.0"
CHUNK = 100


class Detectron2Engine:
    batch_size = 1

    def __init__(self, weights: Path, compute: Compute, proposals: int, own_config: Path | None = None) -> None:
        self.compute = compute
        config = get_cfg()
        config.MODEL.DEVICE = "cpu"
        self.model = _own_model(config, own_config, weights) if own_config else _published_model(config, weights)
        self.model.proposal_generator.post_nms_topk[False] = proposals
        self.model.to(compute.device)
        self.is_rgb = config.INPUT.FORMAT == "RGB"
        self.predictor = None if own_config else self.model.roi_heads.box_predictor

    def __call__(self, pixels: Tensor, given: Tensor | None = None) -> list[Regions]:
        return [self._frame(frame.flip(0) if self.is_rgb else frame, given) for frame in pixels]

    def _frame(self, pixels: Tensor, given: Tensor | None) -> Regions:
        model, predictor = self.model, self.model.roi_heads.box_predictor
        images = ImageList.from_tensors(
            [(pixels - model.pixel_mean) / model.pixel_std], model.backbone.size_divisibility
        )
        maps = model.backbone(images.tensor)
        proposals = model.proposal_generator(images, maps)[0][0].proposal_boxes.tensor if given is None else given
        features = torch.cat([self._features(maps, Boxes(chunk)) for chunk in proposals.split(CHUNK)])
        logits, deltas = predictor(features)
        boxes = predictor.box2box_transform.apply_deltas(deltas, proposals).unflatten(1, (-1, 4))
        best = logits[:, :-1].argmax(1).clamp(max=boxes.shape[1] - 1)  # a class-agnostic head has one box
        return Regions(features, logits, boxes.take_along_dim(best[:, None, None], 1).squeeze(1))

    def _features(self, maps: dict[str, Tensor], boxes: Boxes) -> Tensor:
        heads = self.model.roi_heads
        levels = [maps[name] for name in heads.in_features]
        if hasattr(heads, "res5"):
            return heads.res5(heads.pooler(levels, [boxes])).mean((2, 3))
        return heads.box_head(heads.box_pooler(levels, [boxes])).flatten(1)


def _published_model(config: Any, weights: Path) -> Any:
    settings = {
        "PIXEL_MEAN": list(PIXEL_MEAN),
        "RESNETS.DEPTH": 101,
        "ANCHOR_GENERATOR.SIZES": [[64, 128, 256, 512]],
        "RPN.CONV_DIMS": [512],
        "RPN.PRE_NMS_TOPK_TEST": CANDIDATES,
        "ROI_HEADS.NUM_CLASSES": CLASSES,
        "ROI_BOX_HEAD.POOLER_TYPE": "ROIPool",
    }
    config.merge_from_list([part for name, value in settings.items() for part in (f"MODEL.{name}", value)])
    model = build_model(config)

    # What no setting can say: Caffe's pooling in the stem, and a res5 that is dilated in place of its stride.
    stem, res5 = model.backbone.stem, model.roi_heads.res5
    stem.forward = lambda pixels: functional.max_pool2d(stem.conv1(pixels).relu_(), 3, 2, ceil_mode=True)
    res5[0].conv1.stride = res5[0].shortcut.stride = (1, 1)
    for block in res5:
        block.conv2.dilation = block.conv2.padding = (2, 2)
    add_attribute_layers(model.roi_heads.box_predictor)

    state = {key: tensor for key, tensor in read_state(weights).items() if not key.endswith("num_batches_tracked")}
    anchors = state.pop(ANCHORS_KEY, None)
    load_strictly(model, state, weights)
    if anchors is None:
        raise LivlrError(f"{weights} does not have the expected layout: {ANCHORS_KEY} is missing.")
    next(iter(model.proposal_generator.anchor_generator.cell_anchors)).copy_(anchors)  # loading never fills this buffer
    return model


def _own_model(config: Any, file: Path, weights: Path) -> Any:
    try:
        config.merge_from_file(str(file), allow_unsafe=False)
    except Exception as error:  # YAML's errors, and yacs's assertions and KeyErrors
        raise LivlrError(f"objects.detectron2_config: stock Detectron2 does not accept {file} ({error}).") from error
    if config.MODEL.META_ARCHITECTURE != "GeneralizedRCNN" or config.MODEL.ROI_HEADS.NAME not in (
        "Res5ROIHeads",
        "StandardROIHeads",
    ):
        raise LivlrError(
            f"{file} is not a Faster R-CNN with Res5ROIHeads or StandardROIHeads, so it has no region features."
        )
    config.MODEL.DEVICE = "cpu"
    model = build_model(config)
    state = read_state(weights)
    load_strictly(model, state.get("model", state), weights)  # type: ignore[arg-type]
    return model
