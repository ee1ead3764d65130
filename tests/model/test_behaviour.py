from dataclasses import replace

import pytest
import torch
from batches import FRAMES, WIDTH, collate, example, small_model, text, video
from torch.testing import assert_close

from livlr.model.architecture import LINGUISTIC, VISUAL, Architecture, Sizes
from livlr.model.livlr import LiVLR, question_losses

VARIANTS = pytest.mark.parametrize("variant", ["paper", "plus"])
FUSIONS = ["davl", "gcn", "coattention", "concat"]
SUBSETS = [
    VISUAL,
    LINGUISTIC,
    ("image", "sentence"),
    ("object", "role"),
    *((stream,) for stream in VISUAL + LINGUISTIC),
]


@VARIANTS
@pytest.mark.parametrize("fusion", FUSIONS)
@pytest.mark.parametrize("choices", [0, 3])
@torch.no_grad()
def test_padding_and_companions_change_no_output(variant, fusion, choices):
    model, own = small_model(variant, fusion=fusion), example(choices=choices)
    alone = model(*collate([own]))[0]
    hidden = ~own.video["mask"]
    for name in ("features", "phrases", "boxes", "scores"):
        own.video[name][hidden] = torch.rand_like(own.video[name][hidden])
    same_video = replace(own, question=text(12))
    own_text = replace(own, sentences=[text(11)])
    others = [example(6, choices and 5), same_video, example(0, choices and 2, objects=0), own_text]
    together = model(*collate([*others[:2], own, *others[2:]], extra=2))[2]
    assert_close(together[: len(alone)], alone, atol=1e-5, rtol=1e-4)
    assert (together[len(alone) :] == -torch.inf).all()


@VARIANTS
@pytest.mark.parametrize(
    "changes",
    [{"fusion": fusion} for fusion in FUSIONS]
    + [{"streams": own} for own in SUBSETS]
    + [{"graphs": False}, {"graphs": False, "streams": ("role",)}],
    ids=str,
)
@pytest.mark.usefixtures("exact")  # so that a gradient that should cancel cannot pass on rounding
def test_every_parameter_gets_a_gradient(variant, changes):
    model = small_model(variant, **changes)
    for choices in (0, 4):
        scores = model(*collate([example(choices=choices) for _ in range(8)]))
        question_losses(scores, torch.arange(8) % 4, choices=bool(choices)).sum().backward()
    assert [name for name, p in model.named_parameters() if p.grad is None or p.grad.abs().max() < 1e-11] == []


@VARIANTS
@pytest.mark.parametrize(
    "change", [{"video": video}, {"question": text}, {"sentences": lambda: [text()]}], ids=lambda own: next(iter(own))
)
@torch.no_grad()
def test_the_gaps_between_choices_depend_on(variant, change):
    model, own = small_model(variant), example(choices=4)
    before, after = model(*collate([own, replace(own, **{name: make() for name, make in change.items()})]))
    assert ((before - before.mean()) - (after - after.mean())).abs().max() > 1e-4


@VARIANTS
@pytest.mark.parametrize("fusion", FUSIONS)
@pytest.mark.parametrize("streams", [VISUAL + LINGUISTIC, ("object", "role", "sentence")])
def test_no_text_and_no_objects_give_finite_scores_and_gradients(variant, fusion, streams):
    model = small_model(variant, fusion=fusion, streams=streams)
    with torch.autocast("cpu", torch.bfloat16, enabled=torch.cpu._is_avx512_bf16_supported()):
        scores = model(*collate([example(sentences=0, objects=0)]))
    scores.sum().backward()
    assert scores.isfinite().all()
    assert all(p.grad.isfinite().all() for p in model.parameters() if p.grad is not None)


@VARIANTS
@torch.no_grad()
def test_a_hidden_stream_has_no_say(variant):
    model, own, nothing = small_model(variant), example(), torch.tensor([[False]])
    assert_close(
        model(*collate([own]), dict.fromkeys(LINGUISTIC, nothing)), model(*collate([replace(own, sentences=[])]))
    )
    blind = model(*collate([own, replace(own, video=video())]), dict.fromkeys(VISUAL, nothing))
    assert_close(blind[0], blind[1])


@torch.no_grad()
def test_a_hidden_frame_has_no_say():
    model, own, shown = small_model(), example(), torch.arange(FRAMES)[None] != 2
    other = replace(
        own,
        video={name: value.index_copy(0, torch.tensor([2]), video()[name][:1]) for name, value in own.video.items()},
    )
    batch = collate([own, other])
    assert_close(*model(*batch, dict.fromkeys(VISUAL, shown)))
    assert not torch.allclose(*model(*batch))
    assert_close(model(*batch, dict.fromkeys(VISUAL, torch.ones_like(shown))), model(*batch))


def moving(count, question):
    """One object that crosses the frame to the right; every second example is the one before it, played backwards."""
    examples = []
    for _ in range(count // 2):
        clip = video(objects=1)
        left = torch.linspace(0, 0.5, FRAMES) + 0.3 * torch.rand(())
        clip["boxes"][:, 0] = torch.stack([left, torch.full_like(left, 0.4), left + 0.2, torch.full_like(left, 0.6)], 1)
        clip["features"][:], clip["phrases"][:] = torch.arange(WIDTH), torch.arange(WIDTH)
        backwards = {name: value.flip(0) for name, value in clip.items()}
        examples += [replace(example(0), video=own, question=question) for own in (clip, backwards)]
    return collate(examples), torch.arange(count) % 2


@pytest.mark.parametrize(("variant", "learns"), [("plus", True), ("paper", False)])
def test_only_plus_tells_left_to_right_from_right_to_left(variant, learns):
    model, question = small_model(variant, streams=("object",)), text(3)
    optimizer = torch.optim.Adam(model.parameters(), 3e-3)
    inputs, target = moving(32, question)
    for _ in range(80):
        optimizer.zero_grad()
        question_losses(model(*inputs), target, choices=False).mean().backward()
        optimizer.step()
    inputs, target = moving(100, question)
    accuracy = (model(*inputs).argmax(1) == target).float().mean()
    assert accuracy >= 0.95 if learns else accuracy <= 0.55


def quoting(count):
    """Questions whose right choice is the only one with a word of the text. All else about them is noise."""
    examples, target = [], torch.randint(0, 3, (count,))
    for right in target.tolist():
        words = 10 + torch.randperm(1000)[:3, None]
        choices = [(torch.randn(1, WIDTH), word) for word in words]
        examples.append(replace(example(), sentences=[(torch.randn(1, WIDTH), words[right])], choices=choices))
    return collate(examples), target


def test_comparing_learns_from_few_questions_to_prefer_the_choice_that_the_text_holds():
    model = small_model(streams=("sentence",), reading=False).train()
    optimizer, (inputs, target) = torch.optim.Adam(model.parameters(), 3e-3), quoting(24)
    for _ in range(20):
        optimizer.zero_grad()
        question_losses(model(*inputs), target, choices=True).mean().backward()
        optimizer.step()
    inputs, target = quoting(100)
    assert (model.eval()(*inputs).argmax(1) == target).float().mean() >= 0.95


@VARIANTS
@pytest.mark.parametrize("choices", [0, 3])
def test_a_step_never_waits_for_the_device(variant, choices):
    """Tensors on the meta device have no values, so any operation that brings one to the host raises."""
    meta = torch.device("meta")
    model, inputs = small_model(variant).to(meta).train(), collate([example(choices=choices) for _ in range(4)])
    scores = model(*(part.to(meta) for part in inputs))
    question_losses(scores, torch.zeros(4, dtype=torch.long, device=meta), choices=bool(choices)).sum().backward()
    assert model.token[0].weight.grad.is_meta


def test_paper_has_about_the_published_size_and_plus_at_most_half_of_it():
    with torch.device("meta"):
        paper, plus = (
            sum(p.numel() for p in LiVLR(Architecture.of(variant), Sizes(answers=answers, choices=False)).parameters())
            for variant, answers in (("paper", 1000), ("plus", 4000))
        )
    assert 15e6 < paper < 18e6
    assert plus <= paper / 2


@pytest.mark.gpu
@VARIANTS
@pytest.mark.parametrize("choices", [0, 3])
@torch.no_grad()
def test_the_gpu_agrees_with_the_cpu(variant, choices):
    model, inputs, gpu = (
        small_model(variant),
        collate([example(choices=choices) for _ in range(4)]),
        torch.device("cuda"),
    )
    expected = model(*inputs)
    assert_close(model.to(gpu)(*(part.to(gpu) for part in inputs)).cpu(), expected, atol=2e-3, rtol=2e-3)
