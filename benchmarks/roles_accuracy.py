"""Span scores of the built-in role labeller, for verbs, with V spans not counted.

python benchmarks/roles_accuracy.py ewt-srl/dev.jsonl [allennlp-outputs/openbookqa_bert_first_frame.jsonl]
"""

import json
import sys
from pathlib import Path

from livlr.extractors.bert import Bert
from livlr.extractors.checkpoints import BERT, BUILTIN_LABELLER, obtain
from livlr.extractors.compute import Compute
from livlr.extractors.roles.builtin import BuiltinLabeller
from livlr.extractors.roles.frames import Frame
from livlr.extractors.words import Text

sys.path.append(str(Path(__file__).parents[1] / "scripts"))
from train_roles import read_treebank


def span_f1(expected: list[list[Frame]], found: list[list[Frame]]) -> float:
    gold, ours = (
        {
            (i, frame.predicate, span)
            for i, own in enumerate(side)
            for frame in own
            for span in frame.spans()
            if span.role != "V"
        }
        for side in (expected, found)
    )
    return 200 * len(gold & ours) / (len(gold) + len(ours))


def main(treebank: Path, allennlp_outputs: Path | None = None) -> None:
    compute = Compute.choose()
    bert, labeller = Bert(obtain(BERT, None, "tokens.weights"), compute), BuiltinLabeller(BUILTIN_LABELLER, compute)
    for name, as_captions in (("as written", False), ("without punctuation", True)):
        sentences = read_treebank(treebank, as_captions=as_captions)
        texts = bert([sentence.text for sentence in sentences], syntax=True)
        gold = [sentence.frames for sentence in sentences]
        given = span_f1(gold, labeller(texts, [[frame.predicate for frame in frames] for frames in gold]))
        print(
            f"{name} ({compute}): "
            f"F1 {given:.1f} with the verbs given, {span_f1(gold, labeller(texts)):.1f} with its own"
        )
    if allennlp_outputs:
        rows = [json.loads(line) for line in allennlp_outputs.read_text(encoding="utf-8").splitlines()]
        rows = [
            (row["words"], row["verbs"][0]["tags"]) for row in rows if row["verbs"] and "B-V" in row["verbs"][0]["tags"]
        ]
        theirs = [[Frame(tags.index("B-V"), tuple(tags))] for _, tags in rows]
        texts = bert([Text.pre_split(" ".join(words)) for words, _ in rows], syntax=True)
        ours = labeller(texts, [[frames[0].predicate] for frames in theirs])
        same = [a == b for (x,), (y,) in zip(theirs, ours, strict=True) for a, b in zip(x.tags, y.tags, strict=True)]
        found = sum(frames[0].predicate in verbs for frames, verbs in zip(theirs, labeller.verbs(texts), strict=True))
        print(
            f"against AllenNLP, {len(rows)} frames: span F1 {span_f1(theirs, ours):.1f}, "
            f"{sum(same) / len(same):.1%} of word tags, {found / len(rows):.1%} of its verbs found"
        )


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
