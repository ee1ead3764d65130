"""Every setting. docs/settings.md is generated from this file. The defaults are the `default` preset."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, field_validator, model_validator

from livlr.model.architecture import VARIANTS, Architecture

Count = Annotated[int, Field(ge=1)]
Share = Annotated[float, Field(ge=0, le=1)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
LocalPath = Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())]
Auto = Literal["auto"]
Split = Literal["train", "val", "test"]


def _as_list(value: Any) -> Any:
    """Accept "a,b" and "[a,b]", which is what is left of a list of strings once a shell has taken its quotes."""
    return [part.strip() for part in value.strip("[]").split(",") if part.strip()] if isinstance(value, str) else value


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)


class Frames(Section):
    count: Annotated[int, Field(ge=1, le=1024)] = 32
    """Frames sampled from each clip, evenly by index."""
    folder_fps: Positive | None = None
    """The frame rate of folders of images. Needed only to cut them by `start` and `end`."""
    timeout: Positive = 600
    """Seconds that one video may take to decode before it counts as failed."""
    max_failed: Share = 0.05
    """The share of videos that may fail before the run stops short of training."""


class Appearance(Section):
    model: Literal["resnet50", "resnet101"] = "resnet101"
    """The network whose pooled features describe a frame."""
    weights: LocalPath | None = None
    """A local file of its weights, in torchvision's layout."""


class Objects(Section):
    model: Literal["bottom-up", "detr"] = "bottom-up"
    """The detector."""
    engine: Literal["native", "detectron2"] = "native"
    """What runs the bottom-up detector."""
    count: Annotated[int, Field(ge=1, le=100)] = 10
    """Objects kept in each frame."""
    short_side: Annotated[int, Field(ge=32, le=2048)] = 600
    """The short side that the detector resizes frames to."""
    long_side: Annotated[int, Field(ge=32, le=4096)] = 1000
    """Frames are made smaller if their long side would pass this."""
    proposals: Count = 300
    """Regions that the bottom-up detector scores in each frame. Fewer is faster, and may miss objects."""
    nms: Share = 0.3
    """The first overlap at which the bottom-up detector drops a box.

    It rises by 0.1, up to 0.7, until enough are left.
    """
    weights: LocalPath | None = None
    """A local checkpoint: a file for the bottom-up detector, a folder for DETR."""
    class_names: LocalPath | None = None
    """A local list of class names, one a line."""
    attribute_names: LocalPath | None = None
    """A local list of attribute names, one a line."""
    detectron2_config: LocalPath | None = None
    """Your own Detectron2 model's YAML file. It needs `engine = "detectron2"`, `weights` and `class_names`."""

    @model_validator(mode="after")
    def _engine_fits(self) -> "Objects":
        if self.engine == "detectron2" and self.model == "detr":
            raise ValueError('engine = "detectron2" runs model = "bottom-up", not DETR')
        if self.detectron2_config and not (self.engine == "detectron2" and self.weights and self.class_names):
            raise ValueError('detectron2_config needs engine = "detectron2", weights and class_names')
        return self


class Tokens(Section):
    weights: LocalPath | None = None
    """A local folder of BERT base uncased, as Hugging Face lays it out."""


class Roles(Section):
    model: Literal["allennlp", "builtin"] = "allennlp"
    """The semantic role labeller."""
    engine: Literal["native", "allennlp"] = "native"
    """What runs AllenNLP's model."""
    weights: LocalPath | None = None
    """A local AllenNLP archive, packed or unpacked."""
    python: LocalPath | None = None
    """The Python that has AllenNLP. By default, the one that `livlr models engine` sets up."""

    @model_validator(mode="after")
    def _engine_fits(self) -> "Roles":
        if self.model == "builtin" and (self.engine == "allennlp" or self.weights):
            raise ValueError(
                'engine = "allennlp" and weights belong to model = "allennlp", not to the built-in labeller'
            )
        return self


class Text(Section):
    source: Literal["auto", "video", "context", "both", "none"] = "auto"
    """The video's captions or subtitles, the question's own context, or both.

    `auto` is both, but leaves out KnowIT's gold knowledge.
    """
    sentences: Annotated[int, Field(ge=1, le=512)] = 48
    """The most sentences that one question is given."""
    choose: Literal["spread", "longest"] = "spread"
    """Which are given when there are more: some from all over the clip, or the longest."""


class Splits(Section):
    train: Annotated[tuple[Split, ...], BeforeValidator(_as_list), Field(min_length=1)] = ("train",)
    """The dataset's splits to train on."""
    val: Split | Literal["auto", "holdout"] = "auto"
    """The split that chooses the epoch.

    `holdout` takes videos out of training; `auto` does so unless val is there and free.
    """
    test: Split = "test"
    """The split that is reported."""
    val_share: Share = 0.15
    """The share of videos held out for validation when the dataset does not say."""
    test_share: Share = 0.15
    """The share of videos held out for testing when the dataset has no splits."""

    @model_validator(mode="after")
    def _apart(self) -> "Splits":
        if self.test in self.train or self.val in (*self.train, self.test):
            raise ValueError("train, val and test must be different splits")
        if self.val_share + self.test_share >= 1:
            raise ValueError("val_share and test_share leave nothing to train on")
        return self


class Train(Section):
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    """Seeds the weights, the batches and dropout. It never moves a video to another split."""
    epochs: Count | Auto = "auto"
    """Passes over the training questions. `auto` gives a small dataset more."""
    batch_size: Count | Auto = "auto"
    """Questions a step, over all processes. `auto` is 16 to 256, by the dataset's size."""
    questions_per_video: Count | Auto = "auto"
    """Questions about one video that share its encoding in a batch.

    More is faster; `auto` keeps 32 videos in a batch.
    """
    learning_rate: Positive = 2e-3
    """AdamW's highest rate."""
    schedule: Literal["cosine", "steps"] = "cosine"
    """Warm up and decay, or divide the rate by 10 after 3/4 and 7/8 of the epochs."""
    weight_decay: Annotated[float, Field(ge=0)] = 0.1
    """AdamW's decay, on matrices."""
    gradient_norm: Positive = 1.0
    """Gradients are clipped to this norm."""
    answers: Count = 4000
    """How many of the commonest training answers an open-ended model can give."""
    drop_streams: Annotated[float, Field(ge=0, le=0.5)] | Auto = "auto"
    """The chance that a question is trained without its text, and the same without its video.

    `auto` is 0.15 for `plus` and 0 for `paper`.
    """
    processes: Count = 1
    """Data-parallel processes, one for each GPU."""


class Extract(Section):
    workers: Count | Auto = "auto"
    """Extraction workers, one for each GPU. More than one needs Ray; `auto` is every GPU that Ray has, or else one."""
    ray_address: str | None = None
    """A running Ray cluster whose nodes see the data and the store under the same paths."""
    decoders: Count | None = None
    """Decoding processes for each worker. By default one a core, up to 8."""
    shard_videos: Count | Auto = "auto"
    """Videos in a shard. `auto` is about two minutes' work, and at most 256 MB."""


class Config(Section):
    precision: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    """The arithmetic of the networks. `auto` is the fastest that the hardware has instructions for."""
    device: Annotated[str, Field(pattern=r"^(auto|cpu|cuda(:\d+)?)$")] = "auto"
    """`cpu`, `cuda` or `cuda:N`. `auto` is CUDA where there is one."""
    frames: Frames = Frames()
    appearance: Appearance = Appearance()
    objects: Objects = Objects()
    tokens: Tokens = Tokens()
    roles: Roles = Roles()
    text: Text = Text()
    splits: Splits = Splits()
    model: Architecture = Architecture.of("plus")
    train: Train = Train()
    extract: Extract = Extract()

    @field_validator("model", mode="before")
    @classmethod
    def _variant_gives_defaults(cls, model: Any) -> Any:
        if not isinstance(model, dict):
            return model
        model = {"variant": "plus"} | VARIANTS.get(str(model.get("variant", "plus")), {}) | model
        return model | ({"streams": _as_list(model["streams"])} if "streams" in model else {})

    @property
    def stages(self) -> list[str]:
        """The feature stages that the model's streams need."""
        needed = {"appearance": "image", "objects": "object", "tokens": None, "roles": "role"}
        return [stage for stage, stream in needed.items() if stream is None or stream in self.model.streams]

    @property
    def uses_video_text(self) -> bool:
        return self.model.reads and self.text.source in ("auto", "video", "both")

    @property
    def uses_context(self) -> bool:
        return self.model.reads and self.text.source in ("auto", "context", "both")
