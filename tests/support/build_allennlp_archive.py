"""Runs in the AllenNLP environment: build_allennlp_archive.py ARCHIVE BERT_FOLDER NAMED"""

import json
import sys
import tempfile
from pathlib import Path

import torch
from allennlp.data import Vocabulary
from allennlp.models.archival import archive_model
from allennlp_models.structured_prediction import SrlBert

archive, bert, named = sys.argv[1], Path(sys.argv[2]), sys.argv[3] == "True"
shape = json.loads((bert / "config.json").read_text())
if not named:
    shape.update(
        hidden_size=64, num_hidden_layers=2, num_attention_heads=4, intermediate_size=128, initializer_range=0.2
    )

roles = ["V", "ARG0", "ARG1", "ARG2", "ARGM-LOC", "ARGM-TMP", *(f"ARGM-X{number}" for number in range(59))]
labels = ["O", *(f"B-{role}" for role in roles), *(f"I-{role}" for role in roles[:-1])]
torch.manual_seed(0)
vocabulary = Vocabulary()
vocabulary.add_tokens_to_namespace([labels[index] for index in torch.randperm(len(labels))], "labels")
model = SrlBert(vocabulary, shape)
torch.nn.init.normal_(model.tag_projection_layer.weight, std=0.3)

with tempfile.TemporaryDirectory() as folder:
    vocabulary.save_to_files(f"{folder}/vocabulary")
    torch.save(model.state_dict(), f"{folder}/best.th")
    config = {
        "dataset_reader": {"type": "srl", "bert_model_name": "bert-base-uncased"},
        "model": {"type": "srl_bert", "embedding_dropout": 0.1, "bert_model": "bert-base-uncased" if named else shape},
    }
    Path(folder, "config.json").write_text(json.dumps(config))
    archive_model(folder, archive_path=archive)
