"""DETR's best boxes, each with a feature pooled from its backbone."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torchvision.ops import box_convert, roi_align

from livlr.extractors.compute import Compute
from livlr.extractors.images import Images, fitted_size, fold_resnet_norms, imagenet_input, on_device, place
from livlr.extractors.objects.detections import Detections
from livlr.extractors.pretrained import load_pretrained

MIN_SCORE = 0.1
"""DETR always returns 100 boxes. Those under this score are its way of saying "nothing"."""


class Detr:
    def __init__(self, folder: Path, compute: Compute, *, count: int, short_side: int, long_side: int) -> None:
        from transformers import DetrForObjectDetection  # it takes seconds to import

        self.compute, self.count, self.sides = compute, count, (short_side, long_side)
        self.batch_size = 64 if compute.on_gpu else 2
        self.network = load_pretrained(DetrForObjectDetection, folder)
        fold_resnet_norms(self.network.model.backbone)
        self.network.to(compute.device)
        place(self.network.model, compute)  # the two heads stay in float32
        self.network.model.backbone.register_forward_hook(self._keep_feature_map)

    def _keep_feature_map(self, module: object, inputs: object, levels: list[tuple[Tensor, Tensor]]) -> None:
        self._feature_map = levels[-1][0]

    @torch.inference_mode()
    def __call__(self, images: Images) -> list[Detections]:
        return [found for batch in on_device(images, self.batch_size, self.compute) for found in self._detect(batch)]

    def _detect(self, images: Tensor) -> list[Detections]:
        height, width = images.shape[2:]
        pixels = imagenet_input(images, fitted_size(height, width, *self.sides), self.compute)
        states = self.network.model(pixel_values=pixels).last_hidden_state.float()
        all_scores, all_classes = self.network.class_labels_classifier(states).softmax(-1)[..., :-1].max(-1)
        all_boxes = box_convert(self.network.bbox_predictor(states).sigmoid(), "cxcywh", "xyxy").clamp(0, 1)
        found = []
        for scores, classes, boxes, cells in zip(all_scores, all_classes, all_boxes, self._feature_map, strict=True):
            best = scores.argsort(descending=True, stable=True)[: self.count]
            best = best[scores[best] >= MIN_SCORE]
            regions = boxes[best] * boxes.new_tensor([cells.shape[2], cells.shape[1]] * 2)
            features = roi_align(cells[None].float(), [regions], 1, aligned=True).flatten(1)
            found.append(
                Detections(
                    features=features.cpu().numpy(),
                    boxes=(boxes[best] * boxes.new_tensor([width, height] * 2)).cpu().numpy(),
                    classes=[self.network.config.id2label[index] for index in classes[best].tolist()],
                    scores=scores[best].cpu().numpy(),
                    attributes=[""] * len(best),
                    attribute_scores=np.zeros(len(best), np.float32),
                )
            )
        return found
