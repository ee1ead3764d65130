"""The extractors that the settings name. Each is loaded when it is first needed, and never before."""

import logging
from functools import cached_property
from typing import Any

import torch

from livlr.extractors.appearance import ResNet
from livlr.extractors.bert import Bert
from livlr.extractors.checkpoints import BUILTIN_LABELLER
from livlr.extractors.compute import Compute
from livlr.extractors.errors import LivlrError
from livlr.extractors.objects.bottom_up import BottomUp, Engine, read_names
from livlr.extractors.objects.detections import Detector
from livlr.extractors.objects.detr import Detr
from livlr.extractors.objects.network import NativeEngine
from livlr.extractors.roles.allennlp import AllenNlpLabeller, NativeTagger
from livlr.extractors.roles.allennlp_engine import SubprocessTagger, engine_python
from livlr.extractors.roles.builtin import BuiltinLabeller
from livlr.pipeline.config.schema import Config
from livlr.pipeline.stages.weights import Weights

log = logging.getLogger(__name__)


class Networks:
    def __init__(self, config: Config, weights: Weights) -> None:
        self.config, self.paths = config, weights.paths
        self.compute = Compute.choose(config.device, config.precision)

    @cached_property
    def appearance(self) -> ResNet:
        return ResNet(self.config.appearance.model, self.paths["appearance.weights"], self.compute)

    @cached_property
    def objects(self) -> Detector:
        settings, weights = self.config.objects, self.paths["objects.weights"]
        if settings.model == "detr":
            return Detr(
                weights,
                self.compute,
                count=settings.count,
                short_side=settings.short_side,
                long_side=settings.long_side,
            )
        engine: Engine
        if settings.engine == "detectron2":
            from livlr.extractors.objects.detectron2_engine import Detectron2Engine

            engine = Detectron2Engine(weights, self.compute, settings.proposals, settings.detectron2_config)
        else:
            engine = NativeEngine(weights, self.compute, settings.proposals)
        attributes = self.paths.get("objects.attribute_names")
        names = read_names(self.paths["objects.class_names"]), read_names(attributes) if attributes else []
        return BottomUp(engine, *names, settings.count, settings.short_side, settings.long_side, settings.nms)

    @cached_property
    def tokens(self) -> Bert:
        return Bert(self.paths["tokens.weights"], self.compute)

    @cached_property
    def roles(self) -> BuiltinLabeller | AllenNlpLabeller:
        builtin, settings = BuiltinLabeller(BUILTIN_LABELLER, self.compute), self.config.roles
        if settings.model == "builtin":
            return builtin
        archive, bert = self.paths["roles.weights"], self.paths["tokens.weights"]
        if settings.engine == "allennlp":
            return AllenNlpLabeller(SubprocessTagger(archive, bert, engine_python(settings.python)), builtin)
        return AllenNlpLabeller(NativeTagger(archive, bert, self.compute), builtin)


def within_memory(network: Any, *arguments: Any, **options: Any) -> Any:
    """Call a network, halving its batch for good each time that the GPU runs out of memory."""
    batched = getattr(network, "tagger", network)
    while True:
        try:
            return network(*arguments, **options)
        except torch.OutOfMemoryError as error:
            if getattr(batched, "batch_size", 1) == 1:
                raise LivlrError(
                    "The GPU has too little free memory for even one item. Free some, or use --set device=cpu."
                ) from error
        batched.batch_size //= 2
        log.warning("Out of GPU memory: going on with batches of %d.", batched.batch_size)
        torch.cuda.empty_cache()
