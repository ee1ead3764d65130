"""The published files that the extractors read: where each comes from, and fetching it."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path

from livlr.extractors.errors import LivlrError

BUILTIN_LABELLER = Path(__file__).parent / "roles" / "labeller.safetensors"


def cache_folder() -> Path:
    """Where downloads and engines are kept. Hugging Face models stay in that library's own cache."""
    default = Path(os.environ.get("XDG_CACHE_HOME", "~/.cache")) / "livlr"
    return Path(os.environ.get("LIVLR_CACHE", default)).expanduser()


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@dataclass(frozen=True)
class Download:
    """One file at its publisher's address."""

    name: str
    address: str
    sha256: str = ""
    """The digest, or as much of its start as has been published."""

    @property
    def _path(self) -> Path:
        return cache_folder() / self.name / self.address.rpartition("/")[2]

    def cached(self) -> Path | None:
        return self._path if self._path.exists() else None

    def fetch(self) -> Path:
        """Download under a temporary name, which only a whole file with the right digest loses."""
        import pooch

        def download(url: str, temporary: str, _: object) -> None:
            pooch.HTTPDownloader(progressbar=True, chunk_size=1 << 20, timeout=30)(url, temporary, None)
            if not (digest := sha256(Path(temporary))).startswith(self.sha256):
                raise OSError(f"its SHA-256 is {digest}, where {self.sha256} was expected")

        pooch.get_logger().setLevel("WARNING")
        return Path(pooch.retrieve(self.address, None, self._path.name, self._path.parent, downloader=download))

    def files(self, path: Path) -> list[Path]:
        """What makes up the copy at `path`, the weights first. An unpacked archive counts as a copy."""
        return sorted(file for file in path.rglob("*") if file.is_file()) if path.is_dir() else [path]


@dataclass(frozen=True)
class HubModel:
    """Files of a Hugging Face repository, at one commit. With several files, a copy is the folder that holds them."""

    name: str
    repository: str
    revision: str
    names: tuple[str, ...]
    sha256: str
    """The digest of the first file."""

    @property
    def address(self) -> str:
        return f"https://huggingface.co/{self.repository}"

    def cached(self) -> Path | None:
        from huggingface_hub import try_to_load_from_cache

        paths = [try_to_load_from_cache(self.repository, name, revision=self.revision) for name in self.names]
        return self._copy(str(paths[0])) if all(isinstance(path, str) for path in paths) else None

    def fetch(self) -> Path:
        from huggingface_hub import hf_hub_download

        paths = [hf_hub_download(self.repository, name, revision=self.revision) for name in self.names]
        return self._copy(paths[0])

    def files(self, path: Path) -> list[Path]:
        return [path / name for name in self.names] if len(self.names) > 1 else [path]

    def _copy(self, first: str) -> Path:
        return Path(first).parent if len(self.names) > 1 else Path(first)


Checkpoint = Download | HubModel


def obtain(checkpoint: Checkpoint, local: Path | None, setting: str) -> Path:
    """The user's copy if `setting` names one; otherwise the published one, downloaded once."""
    if local is not None:
        for file in checkpoint.files(local):
            if not file.is_file():
                raise LivlrError(f"{setting}: there is no file {file}. It should be a copy of {checkpoint.address}.")
        return local
    try:
        return checkpoint.cached() or checkpoint.fetch()
    except Exception as error:  # two HTTP libraries and the disk, whose errors share no other base
        raise LivlrError(
            f"Could not get {checkpoint.name} from {checkpoint.address}: {str(error).strip().splitlines()[0][:300]}\n"
            f"  If you have a copy, give it with --set {setting}=PATH."
        ) from error


BERT = HubModel(
    "bert-base-uncased",
    "google-bert/bert-base-uncased",
    "86b5e0934494bd15c9632b12f734a8a67f723594",
    ("model.safetensors", "config.json", "tokenizer.json", "vocab.txt"),
    "68d45e234eb4a928074dfd868cead0219ab85354cc53d20e772753c6bb9169d3",
)
DETR = HubModel(
    "detr-resnet-50",
    "facebook/detr-resnet-50",
    "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b",
    ("model.safetensors", "config.json"),
    "830f5e2eeaada8c8c8281779dcc8ab12833972eb8514ed0a35be6c1d4420ad81",
)
RESNETS: dict[str, Checkpoint] = {
    "resnet50": HubModel(
        "resnet50",
        "timm/resnet50.a1_in1k",
        "767268603ca0cb0bfe326fa87277f19c419566ef",
        ("model.safetensors",),
        "773525d5821de224f8f30c33377b7a795d7863e08522698200d3217d3f2a41bb",
    ),
    "resnet101": Download("resnet101", "https://download.pytorch.org/models/resnet101-63fe2227.pth", "63fe2227"),
}
BOTTOM_UP = Download(
    "bottom-up",
    "https://s3.amazonaws.com/models.huggingface.co/bert/unc-nlp/frcnn-vg-finetuned/pytorch_model.bin",
    "d3bf8ad74828a244a95d85e17a842cc0ac75419a53e4e81ee68386f192bb24c5",
)
_GENOME = "https://raw.githubusercontent.com/peteanderson80/bottom-up-attention/514e561/data/genome/1600-400-20"
CLASS_NAMES = Download(
    "visual-genome-classes",
    f"{_GENOME}/objects_vocab.txt",
    "d985096938db111f585a311ff0a2ee9092fbc325c3a619ac9622e57e5389722f",
)
ATTRIBUTE_NAMES = Download(
    "visual-genome-attributes",
    f"{_GENOME}/attributes_vocab.txt",
    "19981b5a288f284c576545a21de78634f1a78c26b6949f7acf12b924739fdc66",
)
ALLENNLP_SRL = Download(
    "allennlp-srl",
    "https://storage.googleapis.com/allennlp-public-models/structured-prediction-srl-bert.2020.12.15.tar.gz",
)
