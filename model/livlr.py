"""LiVLR, in two halves: `encode` once for each video, and `answer` for each question about it."""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from livlr.model.architecture import VISUAL, Architecture, Sizes, Stream
from livlr.model.comparing import Agreement, Comparison
from livlr.model.encoders import ImageEncoder, LinguisticEncoder, Nodes, ObjectEncoder
from livlr.model.fusion import FUSIONS, QuestionAttention
from livlr.model.inputs import Questions, Sentences, Texts, Videos
from livlr.model.layers import BiLstm, Projection, normalise, take
from livlr.model.reading import Copying, Memory, Probes, Reader
from livlr.model.summary import ClipSummary


@dataclass(frozen=True)
class EncodedStream:
    nodes: Tensor  # [groups, n, d]
    queries: Tensor  # [groups, n, d]
    mask: Tensor  # [groups, n]
    memory: Memory | None
    frames: Tensor | None  # [V, F, 2048]
    summary: Tensor | None  # [V, d]


@dataclass(frozen=True)
class Encoded:
    streams: dict[Stream, EncodedStream]
    sentences: Sentences | None


Visible = Mapping[Stream, Tensor]
"""For some streams, the nodes that each question may use: booleans that broadcast to [B, n]."""


class LiVLR(nn.Module):
    def __init__(self, shape: Architecture, sizes: Sizes) -> None:
        super().__init__()
        self.shape, self.sizes = shape, sizes
        width, streams = shape.width, shape.streams
        self.image = ImageEncoder(shape, sizes) if "image" in streams else None
        self.objects = ObjectEncoder(shape, sizes) if "object" in streams else None
        self.language = LinguisticEncoder(shape, sizes) if shape.reads else None

        self.token = Projection(sizes.tokens, width, shape.dropout)
        self.question = BiLstm(width)
        self.attention = nn.ModuleDict({stream: QuestionAttention(shape) for stream in streams})
        self.fusion = FUSIONS[shape.fusion](shape)

        matching = shape.reading and shape.matching and "sentence" in streams
        self.readers = nn.ModuleDict(
            {s: Reader(shape, matching=matching and s == "sentence") for s in streams if shape.reading}
        )
        self.copying = Copying(shape, sizes.answers) if matching and sizes.answers else None

        widths = {"image": sizes.appearance, "object": sizes.objects}
        self.summaries = nn.ModuleDict(
            {s: ClipSummary(widths[s], width) for s in streams if shape.summary and s in VISUAL}
        )

        shared = 2 + shape.reading + bool(self.summaries)
        self.open_head = _head(shape, shared, sizes.answers) if sizes.answers else None
        self.choice = BiLstm(width) if sizes.choices else None
        self.choice_head = _head(shape, shared + 1 + shape.reading, 1) if sizes.choices else None
        self.agreement = Agreement(shared * width, width) if shape.comparing and shape.sees and sizes.choices else None
        self.comparison = Comparison(shape, sizes) if shape.comparing and sizes.choices else None

    @torch.no_grad()
    def prepare(self, sample: Videos, texts: Texts, answer_words: Tensor) -> None:
        """Before training: take statistics from some videos and texts, and the answers' ids as in `Texts.words`."""
        if self.image is not None and sample.appearance is not None:
            self.image.standardise.fit(sample.appearance.flatten(0, 1))
        if self.objects is not None and sample.objects is not None:
            self.objects.standardise.fit(sample.objects.features[sample.objects.mask])
        for name, stream in self.encode(sample).streams.items() if self.summaries else ():
            if isinstance(summary := getattr(self.summaries, name, None), ClipSummary) and stream.frames is not None:
                summary.fit(stream.frames, stream.mask)
        if self.comparison is not None:
            self.comparison.fit(texts)
        if self.copying is not None:
            self.copying.answer_words.copy_(answer_words)

    def forward(self, videos: Videos, questions: Questions, visible: Visible | None = None) -> Tensor:
        return self.answer(self.encode(videos), questions, visible)

    def encode(self, videos: Videos) -> Encoded:
        streams: dict[Stream, Nodes] = self.language(videos.sentences) if self.language is not None else {}
        if self.image is not None:
            streams["image"] = self.image(videos.appearance)
        if self.objects is not None:
            streams["object"] = self.objects(videos.objects)
        return Encoded({name: self._ready(name, streams[name]) for name in self.shape.streams}, videos.sentences)

    def answer(self, encoded: Encoded, questions: Questions, visible: Visible | None = None) -> Tensor:
        """Float32 scores: [B, A] for open-ended questions, and [B, C] with minus infinity as padding for choices."""
        texts, streams = questions.texts, encoded.streams
        tokens = self.token(normalise(texts.tokens))
        question = take(self.question(tokens, texts), questions.text)
        groupings = {name: questions.clip if name in VISUAL else questions.sentence_set for name in streams}
        masks = {
            name: stream.mask[groupings[name].group] & (visible or {}).get(name, True)
            for name, stream in streams.items()
        }

        attended = []
        for name, stream in streams.items():
            group = groupings[name].group
            index, mask = texts.index[questions.text], texts.mask[questions.text]
            nodes = self.attention[name](take(stream.queries, group), tokens, index, mask)
            attended.append(nodes + take(stream.nodes, group) if self.shape.residual else nodes)
        joint = [self.fusion(attended, list(masks.values())), question]

        if self.summaries:
            joint.append(self._summary(streams, questions.clip.group, masks, visible or {}))

        probe_texts, states = questions.text[:, None], question[:, None]
        if questions.choices is not None:
            assert self.choice is not None, "this model has no multiple-choice head"
            choices = take(self.choice(tokens, texts), questions.choices)
            probe_texts = torch.cat([probe_texts, questions.choices], 1)
            states = torch.cat([states, states + choices], 1)
        if self.shape.reading:
            index = texts.index[probe_texts]
            probes = Probes(states, take(tokens, index), texts.words[index] * texts.mask[probe_texts])
            readings = {s: self.readers[s](probes, streams[s].memory, groupings[s], masks[s]) for s in streams}
            read = torch.stack([values for values, _ in readings.values()]).sum(0)
            joint.append(read[:, 0])

        if questions.choice_mask is not None:
            assert self.choice_head is not None
            own = [choices, read[:, 1:]] if self.shape.reading else [choices]
            shared = torch.cat(joint, -1)[:, None].expand(-1, choices.shape[1], -1)
            scores = self.choice_head(torch.cat([shared, *own], -1)).squeeze(-1).float()
            if self.agreement is not None:
                scores = scores + self.agreement(shared[:, 0], choices, questions.choice_mask)
            if self.comparison is not None:
                scores = self.comparison(scores, questions, encoded.sentences, masks.get("sentence"))
            return scores.masked_fill(~questions.choice_mask, -torch.inf)
        assert self.open_head is not None, "this model has no open-ended head"
        scores = self.open_head(torch.cat(joint, -1)).float()
        if self.copying is not None and (memory := streams["sentence"].memory) and memory.details.words is not None:
            words = memory.details.words[questions.sentence_set.group]
            scores = scores + self.copying(question, readings["sentence"][1][:, :, 0], words)
        return scores

    def _summary(
        self, streams: Mapping[Stream, EncodedStream], clip: Tensor, masks: Visible, visible: Visible
    ) -> Tensor:
        parts = []
        for name, stream in streams.items():
            if stream.summary is not None and stream.frames is not None:
                # Only a question that is shown some frames and not others needs a summary of its own.
                is_partial = name in visible and visible[name].shape[-1] > 1
                own = (
                    self.summaries[name](take(stream.frames, clip), masks[name])
                    if is_partial
                    else take(stream.summary, clip)
                )
                parts.append(own * masks[name].any(-1, keepdim=True))
        return torch.stack(parts).sum(0)

    def _ready(self, name: Stream, stream: Nodes) -> EncodedStream:
        """Apply the projections of the second half that do not depend on the question."""
        attention = self.attention[name]
        assert isinstance(attention, QuestionAttention)
        memory = None
        if name in self.readers and stream.details is not None:
            reader = self.readers[name]
            assert isinstance(reader, Reader)
            memory = reader.remember(stream.details)
        summary = self.summaries[name](stream.frames, stream.mask) if name in self.summaries else None
        return EncodedStream(stream.nodes, attention.query(stream.nodes), stream.mask, memory, stream.frames, summary)


def _head(shape: Architecture, parts: int, outputs: int) -> nn.Module:
    """Two layers. With one, the video and the question would cancel between choices, as a last bias still would."""
    hidden = Projection(parts * shape.width, 2 * shape.width, shape.dropout)
    return nn.Sequential(hidden, nn.Linear(2 * shape.width, outputs, bias=outputs > 1))


def question_losses(scores: Tensor, target: Tensor, *, choices: bool) -> Tensor:
    """Each question's loss: cross-entropy if open-ended, else the summed pairwise hinge with margin 1."""
    if not choices:
        return functional.cross_entropy(scores, target, reduction="none")
    margins = (1 + scores - scores.gather(1, target[:, None])).relu()
    return margins.scatter(1, target[:, None], 0.0).sum(1)
