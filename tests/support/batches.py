"""Random inputs for the model, built without a store."""

from dataclasses import dataclass, field

import torch

from livlr.model.architecture import Architecture, Sizes
from livlr.model.inputs import Grouping, Objects, Questions, RoleGraphs, Sentences, Texts, Videos
from livlr.model.livlr import LiVLR

FRAMES, OBJECTS, WIDTH = 4, 7, 12
SIZES = Sizes(answers=5, choices=True, appearance=WIDTH, objects=WIDTH, tokens=WIDTH)


def small_model(variant="plus", **changes):
    torch.manual_seed(0)
    model = LiVLR(Architecture.of(variant, **{"width": 16, "heads": 4, "dropout": 0.0} | changes), SIZES)
    videos, questions = collate([example() for _ in range(4)])
    model.prepare(videos, questions.texts, torch.arange(1, 6))
    for part in filter(None, (model.comparison, model.summaries)):  # they start with no say, which would hide mistakes
        for parameter in part.parameters():
            torch.nn.init.normal_(parameter, std=0.02)
    return model.eval()


def text(length=None):
    length = length or int(torch.randint(1, 9, ()))
    return torch.randn(length, WIDTH), torch.randint(0, 8, (length,))


def video(objects=None):
    corners = torch.rand(FRAMES, OBJECTS, 2, 2).sort(2).values.flatten(2)
    counts = torch.randint(0, OBJECTS + 1, (FRAMES, 1)) if objects is None else torch.full((FRAMES, 1), objects)
    features = {name: torch.randn(FRAMES, OBJECTS, WIDTH) for name in ("features", "phrases")}
    return {
        "appearance": torch.randn(FRAMES, WIDTH),
        "boxes": corners,
        "scores": torch.rand(FRAMES, OBJECTS),
        "mask": torch.arange(OBJECTS) < counts,
        **features,
    }


@dataclass
class Example:
    video: dict
    sentences: list
    question: tuple
    choices: list = field(default_factory=list)


def example(sentences=3, choices=0, objects=None):
    return Example(video(objects), [text() for _ in range(sentences)], text(), [text() for _ in range(choices)])


def _pad(rows, limit, extra):
    """Padding holds random valid indices, so that any use of it shows."""
    mask = torch.arange(max(1, *map(len, rows)) + extra) < torch.tensor([len(row) for row in rows])[:, None]
    index = torch.randint(0, max(1, limit), mask.shape)
    index[mask] = torch.tensor([value for row in rows for value in row], dtype=torch.long)
    return index, mask


def _texts(texts, extra):
    lengths = [len(words) for _, words in texts]
    runs = [run.tolist() for run in torch.arange(sum(lengths)).split(lengths)]
    tokens, words = map(torch.cat, zip(*texts, strict=True))
    return Texts(tokens, words, *_pad(runs, sum(lengths), extra), tuple(lengths)), runs


def _places(values):
    """The distinct objects, by identity, and each one's place."""
    distinct = list({id(value): value for value in values}.values())
    return distinct, [next(i for i, other in enumerate(distinct) if other is value) for value in values]


def _sentences(sets, extra):
    texts, runs = _texts([sentence for own in sets for sentence in own] or [text()], extra)
    rows = [run.tolist() for run in torch.arange(sum(map(len, sets))).split([len(own) for own in sets])]
    # Each sentence's graph: its first token is the verb, and each pair after it an argument.
    spans = [[run[:1], *(run[start : start + 2] for start in range(1, len(run), 2))] for run in runs]
    nodes = [span for own in spans for span in own]
    sizes = torch.tensor([len(span) for span in nodes])
    index, mask = _pad(
        [run.tolist() for run in torch.arange(len(nodes)).split([len(own) for own in spans])], len(nodes), extra
    )
    edges = torch.zeros(len(runs), 1 + mask.shape[1], 1 + mask.shape[1], dtype=torch.bool)
    edges[:, 1, 0], edges[:, 1, 2:] = True, mask[:, 1:]
    roles = torch.tensor([role for own in spans for role in range(len(own))])
    graphs = RoleGraphs(
        torch.tensor([t for span in nodes for t in span]), sizes.cumsum(0) - sizes, roles, index, mask, edges | edges.mT
    )
    tokens, token_mask = _pad([[t for row in own for t in runs[row]] for own in rows], len(texts.tokens), extra)
    owner, _ = _pad(
        [[slot for slot, row in enumerate(own) for _ in runs[row]] for own in rows], max(map(len, sets)), extra
    )
    return Sentences(texts, graphs, *_pad(rows, len(runs), extra), tokens, owner, token_mask)


def collate(examples, extra=0):
    """`extra` adds that much padding to every padded axis of the text."""
    clips, clip = _places([own.video for own in examples])
    sets, sentence_set = _places([own.sentences for own in examples])
    stacked = {name: torch.stack([own[name] for own in clips]) for name in clips[0]}
    phrase = torch.arange(stacked["mask"].numel()).view_as(stacked["mask"])
    size = torch.tensor([[320, 240]] * len(clips))
    objects = Objects(
        stacked["features"],
        stacked["boxes"],
        stacked["scores"],
        size,
        phrase,
        stacked["phrases"].flatten(0, 2),
        stacked["mask"],
    )
    texts, _ = _texts(
        [own.question for own in examples] + [choice for own in examples for choice in own.choices], extra
    )
    counts = [len(own.choices) for own in examples]
    rows = [run.tolist() for run in (len(examples) + torch.arange(sum(counts))).split(counts)]
    choices = _pad(rows, len(examples), extra) if any(counts) else (None, None)
    questions = Questions(texts, torch.arange(len(examples)), Grouping.of(clip), Grouping.of(sentence_set), *choices)
    return Videos(stacked["appearance"], objects, _sentences(sets, extra)), questions
