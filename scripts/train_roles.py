"""Train the built-in role labeller on PropBank's annotation of the English Web Treebank.

    python scripts/train_roles.py ewt-srl/train.jsonl extractors/roles/labeller.safetensors

Each line of the input is {words, pos, frames: [{predicate, tags}]}. The weights are the running average at the last
step, so no other split has a say in them. benchmarks/roles_accuracy.py scores them.
"""

import argparse
import json
import random
import re
import time
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor
from torch.nn import functional
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from livlr.extractors.bert import Bert
from livlr.extractors.checkpoints import BERT, obtain
from livlr.extractors.compute import Compute
from livlr.extractors.roles.builtin import RoleHead
from livlr.extractors.roles.frames import Frame
from livlr.extractors.words import Text

BATCH_WORDS = 400
CAPTION_SHARE = 0.35
RAREST_ROLE = 10


@dataclass(frozen=True)
class Sentence:
    text: Text
    frames: list[Frame]


def read_treebank(path: Path, *, as_captions: bool = False) -> list[Sentence]:
    """Sentences with their verbs' frames. As captions, they have no punctuation and "do n't" is written "don't"."""
    sentences = []
    for row in map(json.loads, path.read_text(encoding="utf-8").splitlines()):
        frames = [Frame(f["predicate"], tuple(f["tags"])) for f in row["frames"]]
        frames = [f for f in frames if row["pos"][f.predicate].startswith("VB") and f.tags[f.predicate] == "B-V"]
        kept = [i for i, word in enumerate(row["words"]) if not as_captions or re.search(r"\w", word)]
        string, spans = "", []
        for word in (row["words"][i] for i in kept):
            string += "" if as_captions and re.fullmatch(r"n't|'\w+", word) else " "
            spans.append((len(string), len(string) + len(word)))
            string += word
        sentences.append(Sentence(Text(string, tuple(spans)), [_keep(f, kept) for f in frames if f.predicate in kept]))
    return sentences


def _keep(frame: Frame, kept: list[int]) -> Frame:
    tags = ["O"] * len(kept)
    for role, start, end in frame.spans():
        for rank, index in enumerate(i for i, word in enumerate(kept) if start <= word < end):
            tags[index] = f"{'I' if rank else 'B'}-{role}"
    return Frame(kept.index(frame.predicate), tuple(tags))


def batches(versions: list[list[tuple[Sentence, Tensor]]], rng: random.Random) -> list[list[tuple[Sentence, Tensor]]]:
    """One epoch: each sentence as written or as a caption, in batches of one length."""
    groups = defaultdict(list)
    for written, caption in zip(*versions, strict=True):
        chosen = caption if rng.random() < CAPTION_SHARE else written
        groups[len(chosen[1])].append(chosen)
    groups.pop(0, None)
    epoch = []
    for length, group in groups.items():
        rng.shuffle(group)
        size = max(1, BATCH_WORDS // length)
        epoch += [group[start : start + size] for start in range(0, len(group), size)]
    rng.shuffle(epoch)
    return epoch


def loss_of(head: RoleHead, batch: list[tuple[Sentence, Tensor]], label_ids: dict[str, int]) -> Tensor:
    states = head.read(torch.stack([syntax.float() for _, syntax in batch]))
    frames = [(row, frame) for row, (sentence, _) in enumerate(batch) for frame in sentence.frames]
    verbs = torch.zeros(states.shape[:2], device=states.device)
    loss = states.new_zeros(())
    if frames:
        row, predicate = torch.tensor([(row, frame.predicate) for row, frame in frames], device=states.device).unbind(1)
        verbs[row, predicate] = 1
        tags = torch.tensor(
            [label_ids.get(tag, -100) for _, frame in frames for tag in frame.tags], device=states.device
        )
        logits = head.tag_logits(states, row, predicate).flatten(0, 1).float()
        loss = functional.cross_entropy(logits, tags, reduction="sum", label_smoothing=0.02)
    verb_loss = functional.binary_cross_entropy_with_logits(head.verb_logits(states).float(), verbs, reduction="sum")
    return (loss + verb_loss) / BATCH_WORDS


def train(data: Path, output: Path, epochs: int) -> None:
    torch.manual_seed(0)
    rng, compute = random.Random(0), Compute.choose()
    bert = Bert(obtain(BERT, None, "tokens.weights"), compute)
    versions = []
    for as_captions in (False, True):
        sentences = read_treebank(data, as_captions=as_captions)
        encoded = bert([sentence.text for sentence in sentences], syntax=True)
        versions.append([(sentence, text.syntax) for sentence, text in zip(sentences, encoded, strict=True)])
    roles = Counter(span.role for sentence, _ in versions[0] for frame in sentence.frames for span in frame.spans())
    labels = ["O", *(f"{part}-{role}" for role, count in roles.most_common() if count >= RAREST_ROLE for part in "BI")]
    label_ids = {label: index for index, label in enumerate(labels)}

    head = RoleHead(len(labels), dropout=0.25).to(compute.device)
    average = AveragedModel(head, multi_avg_fn=get_ema_multi_avg_fn(0.998))
    plan = [batches(versions, rng) for _ in range(epochs)]
    optimizer = torch.optim.AdamW(head.parameters(), weight_decay=0.1, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, 1.5e-3, sum(map(len, plan)), pct_start=0.05, anneal_strategy="linear", cycle_momentum=False
    )
    for number, epoch in enumerate(plan, 1):
        started, total = time.monotonic(), 0.0
        for batch in epoch:
            with compute.autocast():
                loss = loss_of(head, batch, label_ids)
            optimizer.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(head.parameters(), 1.0)
            optimizer.step()
            schedule.step()
            average.update_parameters(head)
            total += loss.item()
        print(f"epoch {number}: loss {total / len(epoch):.3f}, {time.monotonic() - started:.0f} s", flush=True)
        state = {name: tensor.half().cpu() for name, tensor in average.module.state_dict().items()}
        save_file(state, output, {"labels": json.dumps(labels)})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--epochs", type=int, default=16)
    train(**vars(parser.parse_args()))
