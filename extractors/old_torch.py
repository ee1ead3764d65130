"""The files that `torch.save` wrote before torch 1.6, which torch itself now reads only by trusting their code.

Such a file is five pickles: a magic number, a version, the machine, the state, and the keys of its storages. The
storages follow in that order, each as its number of elements and then its bytes.
"""

import pickle
from collections import OrderedDict
from typing import IO, Any, NamedTuple

import torch
from torch import Tensor

MAGIC = 0x1950A86A20F9469CFC6C
DTYPES = {
    "FloatStorage": torch.float32,
    "HalfStorage": torch.float16,
    "DoubleStorage": torch.float64,
    "LongStorage": torch.int64,
    "IntStorage": torch.int32,
}


class View(NamedTuple):
    storage: str
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class Descriptions(pickle.Unpickler):
    """It builds plain values and descriptions of tensors. Nothing that a file names is imported or called."""

    def __init__(self, stream: IO[bytes]) -> None:
        super().__init__(stream, encoding="utf-8")
        self.dtypes: dict[str, torch.dtype] = {}

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("collections", "OrderedDict"):
            return OrderedDict
        if (module, name) == ("torch._utils", "_rebuild_tensor_v2"):
            return lambda *arguments: View(*arguments[:4])
        if module == "torch" and name in DTYPES:
            return DTYPES[name]
        raise pickle.UnpicklingError(f"it holds a {module}.{name}")

    def persistent_load(self, reference: Any) -> str:
        _, dtype, key, _, _, part = reference
        if part is not None:
            raise pickle.UnpicklingError("it holds a part of a storage")
        self.dtypes[key] = dtype
        return key


def read_old_state(stream: IO[bytes]) -> dict[str, Tensor]:
    def next_pickle() -> Any:
        return Descriptions(stream).load()

    if next_pickle() != MAGIC:
        raise pickle.UnpicklingError("torch did not write it")
    _version, _machine = next_pickle(), next_pickle()
    state, storages = (described := Descriptions(stream)).load(), {}
    for key in next_pickle():
        count, dtype = int.from_bytes(stream.read(8), "little"), described.dtypes[key]
        storages[key] = storage = torch.empty(count, dtype=dtype)
        if stream.readinto(storage.numpy()) != storage.nbytes:  # type: ignore[attr-defined]
            raise EOFError

    def build(value: Any) -> Any:
        if isinstance(value, View):  # torch refuses a view that reaches outside its storage
            return storages[value.storage].as_strided(value.shape, value.strides, value.offset)
        return {name: build(own) for name, own in value.items()} if isinstance(value, dict) else value

    return build(state)
