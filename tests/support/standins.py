"""Checkpoints with the published layouts and seeded weights, so that most tests need no download."""

import string
from pathlib import Path

import torch
import torchvision
from safetensors.torch import save_file
from tokenizers import BertWordPieceTokenizer

from livlr.extractors.objects.network import Convolution, FasterRcnn

WORDS = "a the what is colour who dog cat man woman red green blue runs sleeps called it this".split()  # noqa: SIM905


def bert(folder, width=768, layers=12):
    """The built-in labeller reads 12 layers of 768, so by default only the feed-forward layers are small."""
    from transformers import BertConfig, BertModel

    letters = string.ascii_lowercase + string.digits + string.punctuation
    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters, *(f"##{letter}" for letter in letters)]
    vocabulary += [word for word in WORDS if word not in vocabulary]
    torch.manual_seed(0)
    shape = {"hidden_size": width, "num_hidden_layers": layers, "num_attention_heads": 4, "intermediate_size": 8}
    BertModel(BertConfig(vocab_size=len(vocabulary), **shape)).half().save_pretrained(folder)
    (folder / "vocab.txt").write_text("\n".join(vocabulary) + "\n")
    BertWordPieceTokenizer(str(folder / "vocab.txt")).save(str(folder / "tokenizer.json"))
    return folder


def resnet(path, name="resnet50"):
    torch.manual_seed(0)
    network = torchvision.models.get_model(name)
    for key, tensor in network.state_dict().items():
        if "bn" in key and key.endswith(("weight", "running_var")):
            tensor.uniform_(0.1, 0.3) if "bn3.weight" in key else tensor.uniform_(0.8, 1.2)
        elif "bn" in key and key.endswith(("bias", "running_mean")):
            tensor.normal_(0, 0.1)
    (save_file if path.suffix == ".safetensors" else torch.save)(network.state_dict(), path)
    return path


def detr(folder, features=32, queries=6):
    from transformers import DetrConfig, DetrForObjectDetection, ResNetConfig

    torch.manual_seed(0)
    backbone = ResNetConfig(embedding_size=8, hidden_sizes=[features], depths=[1], out_features=["stage1"])
    sizes = {"d_model": 16, "encoder_ffn_dim": 16, "decoder_ffn_dim": 16, "encoder_layers": 1, "decoder_layers": 1}
    config = DetrConfig(backbone_config=backbone, num_queries=queries, id2label={0: "dog", 1: "cat", 2: "man"}, **sizes)
    network = DetrForObjectDetection(config)
    for layer in (
        network.class_labels_classifier,
        network.bbox_predictor.layers[-1],
        network.model.query_position_embeddings,
    ):
        torch.nn.init.normal_(layer.weight)
    network.save_pretrained(folder)
    return folder


def lite_weights(folder):
    """The overrides that put stand-ins in place of all of the lite preset's downloads."""
    folder.mkdir(parents=True, exist_ok=True)
    return [
        f"tokens.weights={bert(folder / 'bert')}",
        f"appearance.weights={resnet(folder / 'resnet.safetensors')}",
        f"objects.weights={detr(folder / 'detr')}",
    ]


@torch.no_grad()
def bottom_up(folder):
    """The whole architecture, scaled so that activations stay near 1 and detections differ from one another."""
    torch.manual_seed(0)
    network = FasterRcnn().eval()
    for name, module in network.named_modules():
        if isinstance(module, Convolution):
            torch.nn.init.kaiming_normal_(module.weight)
            module.weight -= module.weight.mean((1, 2, 3), keepdim=True)  # or all regions would look alike
            module.norm.weight.uniform_(0.8, 1.2).mul_(0.25 if name.endswith("conv3") else 1)
            module.norm.running_var.uniform_(0.8, 1.2).mul_(60**2 if "stem" in name else 1)
            module.norm.running_mean.normal_(0, 0.1)
            module.norm.bias.normal_(0, 0.1)
    # Caffe's anchors: rounded, grouped by ratio and centred near (8, 8). No configuration would generate them.
    halves = torch.tensor(
        [[size / ratio**0.5, size * ratio**0.5] for ratio in (0.5, 1, 2) for size in (32, 64, 128, 256)]
    ).round()
    network.proposal_generator.anchor_generator.cell_anchors[0].copy_(torch.cat([8 - halves, 8 + halves], 1))
    head, predictor = network.proposal_generator.rpn_head, network.roi_heads.box_predictor
    scales = {
        head["objectness_logits"]: 0.1,
        head["anchor_deltas"]: 0.01,
        predictor.cls_score: 0.05,
        predictor.bbox_pred: 0.01,
        predictor.attr_score: 0.2,
    }
    for layer, scale in scales.items():
        layer.weight.normal_(0, scale)
    # Take out what all regions' features share, so that the best class depends on the region.
    from livlr.extractors.compute import Compute
    from livlr.extractors.objects.network import NativeEngine

    folder.mkdir(parents=True, exist_ok=True)
    torch.save(network.state_dict(), weights := folder / "pytorch_model.bin")
    (regions,) = NativeEngine(weights, Compute.choose("cpu", "float32"), 8)(
        picture(160, 200, 99).permute(2, 0, 1)[None].float()
    )
    shared = torch.nn.functional.normalize(regions.features.mean(0), dim=0)
    predictor.cls_score.weight -= (predictor.cls_score.weight @ shared)[:, None] * shared
    torch.save(network.state_dict(), weights)
    for name, count in (("class", 1600), ("attribute", 400)):
        (folder / f"{name}.txt").write_text("\n".join(f"{name}{index},synonym" for index in range(count)))
    return [
        f"objects.weights={weights}",
        *(f"objects.{name}_names={folder / name}.txt" for name in ("class", "attribute")),
    ]


def picture(height, width, seed=0):
    """Coloured blocks under noise, as uint8 [height, width, 3]."""
    generator = torch.Generator().manual_seed(seed)
    blocks = torch.nn.functional.interpolate(torch.rand(1, 3, 5, 6, generator=generator), (height, width))[0].permute(
        1, 2, 0
    )
    return (200 * blocks + 55 * torch.rand(height, width, 3, generator=generator)).to(torch.uint8)


def allennlp_archive(python, archive, bert_folder, *, named):
    """An archive that real AllenNLP builds. A `named` one says "bert-base-uncased", as the published one does."""
    import subprocess

    script = Path(__file__).with_name("build_allennlp_archive.py")
    subprocess.run([python, "-I", "-W", "ignore", script, archive, bert_folder, str(named)], check=True)
    return archive
