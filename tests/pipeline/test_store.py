import os
import pickle
import time

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from livlr.extractors.errors import LivlrError
from livlr.pipeline.store import keys
from livlr.pipeline.store.files import publishing
from livlr.pipeline.store.keys import file_digests, text_key
from livlr.pipeline.store.layout import Store
from livlr.pipeline.store.shards import DamagedShard
from livlr.pipeline.store.shelves import Shelf
from livlr.pipeline.store.upkeep import prunable, remove_unused


def items_of(lengths, prefix=""):
    rng = np.random.default_rng(len(lengths))
    return {
        text_key(f"{prefix}{i}"): {"features": rng.random((n, 3)).astype(np.float16), "mask": rng.random(n) > 0.5}
        for i, n in enumerate(lengths)
    }


@given(st.lists(st.lists(st.integers(0, 5), min_size=1, max_size=4), min_size=1, max_size=3), st.randoms())
def test_what_is_written_is_read_in_any_order(tmp_path_factory, shards, rng):
    folder, items = tmp_path_factory.mktemp("shelf"), {}
    for number, lengths in enumerate(shards):
        Shelf(folder).write(own := items_of(lengths, f"{number} "), {})
        items |= own
    order = rng.choices(list(items), k=6)
    rows, lengths = pickle.loads(pickle.dumps(Shelf(folder))).gather(order, "features")
    np.testing.assert_array_equal(rows, np.concatenate([items[key]["features"] for key in order]))
    assert lengths == [len(items[key]["mask"]) for key in order]


def test_no_flipped_bit_anywhere_gives_wrong_data(tmp_path):
    Shelf(tmp_path).write(items := items_of([40, 30]), {})
    (path,) = tmp_path.iterdir()
    whole, noticed = path.read_bytes(), 0
    for position in range(0, len(whole), 11):
        path.write_bytes(whole[:position] + bytes([whole[position] ^ 1 << position % 8]) + whole[position + 1 :])
        shelf = Shelf(tmp_path)
        try:
            for key in filter(shelf.__contains__, items):
                np.testing.assert_equal(shelf.item(key), items[key])
        except DamagedShard:
            noticed += 1
    assert noticed > 30


def test_a_shard_of_a_newer_format_is_refused_and_kept(tmp_path):
    Shelf(tmp_path).write(items_of([1]), {})
    (path,) = tmp_path.iterdir()
    with h5py.File(path, "r+") as file:
        file.attrs["format_version"] = 99
    with pytest.raises(LivlrError, match="Upgrade livlr"):
        Shelf(tmp_path)
    assert path.exists()


def test_reading_leaves_no_file_open(tmp_path):
    for number in range(20):
        Shelf(tmp_path).write(items_of([2], f"{number} "), {})
    before = len(os.listdir("/dev/fd"))  # noqa: PTH208
    shelf = Shelf(tmp_path)
    assert len(shelf.gather([text_key(f"{number} 0") for number in range(20)], "mask")[0]) == 40
    assert len(os.listdir("/dev/fd")) <= before  # noqa: PTH208


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (path := tmp_path / "a").write_text("old")
    with pytest.raises(OSError, match="full"), publishing(path) as temporary:
        temporary.write_text("half")
        raise OSError("full")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_a_digest_is_remembered_until_the_file_changes_even_with_its_size_and_mtime(tmp_path, monkeypatch):
    (path := tmp_path / "a").write_text("one")
    status, later = path.stat(), time.time() + 10
    monkeypatch.setattr(keys.time, "time", lambda: later)
    first = file_digests([path])
    with monkeypatch.context() as patched:
        patched.delattr(keys, "sha256")
        assert file_digests([path]) == first
    time.sleep(0.02)
    path.write_text("two")
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert file_digests([path]) != first


def test_prune_spares_what_a_job_needs_even_one_that_started_after_the_listing(tmp_path):
    store, names = Store(tmp_path), [text_key(name) for name in "abc"]
    for key in names:
        store.shelf("tokens", key).write(items_of([1]), {})
    (foreign := tmp_path / "tokens" / "my notes").mkdir()
    with store.using([("tokens", names[0])]):
        shown = [path for path, _, _ in prunable(store, 0)]
        assert {path.name for path in shown} == set(names[1:])
        with store.using([("tokens", names[1])]):
            remove_unused(store, 0, shown)
    assert {path.name for path in foreign.parent.iterdir()} == {*names[:2], "my notes"}
