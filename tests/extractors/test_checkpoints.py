"""Downloads, from a server on the loopback address."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from commands import livlr, sets
from media import make_dataset

from livlr.extractors import checkpoints
from livlr.extractors.checkpoints import Download, obtain
from livlr.extractors.errors import LivlrError

CONTENT = b"weights" * 1000
DIGEST = hashlib.sha256(CONTENT).hexdigest()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests += 1
        self.send_response(404 if "absent" in self.path else 200)
        self.send_header("Content-Length", str(len(CONTENT)))
        self.end_headers()
        self.wfile.write(CONTENT[:100] if "interrupted" in self.path else CONTENT)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("LIVLR_CACHE", str(tmp_path / "cache"))
    with HTTPServer(("127.0.0.1", 0), Handler) as own:
        own.requests, own.address = 0, f"http://127.0.0.1:{own.server_port}"
        threading.Thread(target=own.serve_forever, args=[0.01]).start()
        yield own
        own.shutdown()


@pytest.mark.parametrize("digest", [DIGEST, DIGEST[:8], ""])
def test_a_file_is_downloaded_once(server, digest):
    checkpoint = Download("net", f"{server.address}/net.bin", digest)
    assert [obtain(checkpoint, None, "a.weights").read_bytes() for _ in range(2)] == [CONTENT] * 2
    assert server.requests == 1


@pytest.mark.parametrize(
    ("name", "digest", "cause"),
    [("interrupted", "", "Connection broken"), ("net", "abcd", "SHA-256"), ("absent", "", "404")],
)
def test_a_failed_download_leaves_nothing_and_says_what_to_do(server, tmp_path, name, digest, cause):
    with pytest.raises(LivlrError, match=rf"(?s){server.address}/{name}.*{cause}.*--set a\.weights=PATH"):
        obtain(Download("net", f"{server.address}/{name}", digest), None, "a.weights")
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == []


def test_a_run_names_every_missing_file_before_it_computes_anything(server, tmp_path, monkeypatch, fast):
    for name in ("BOTTOM_UP", "CLASS_NAMES", "ATTRIBUTE_NAMES", "ALLENNLP_SRL"):
        monkeypatch.setattr(checkpoints, name, Download(name.lower(), f"{server.address}/absent-{name}"))
    options = [*sets(*fast[:2], "device=cpu"), "--store", tmp_path / "store", "--out", tmp_path / "out"]
    message = livlr("run", make_dataset(tmp_path / "data", 10), *options, status=1)
    assert message.startswith("There is no GPU in use: extracting 10 videos will take roughly")
    for part in (
        "bottom_up",
        "/absent-ALLENNLP_SRL",
        "objects.weights=PATH",
        "roles.weights=PATH",
        "Or use --preset lite",
    ):
        assert part in message
    assert not (tmp_path / "store").exists()


def test_models_list_fetch_and_a_damaged_download(server, monkeypatch, fast):
    monkeypatch.setitem(
        checkpoints.RESNETS, "resnet101", checkpoint := Download("resnet101", f"{server.address}/r.pth", DIGEST)
    )
    options = sets(fast[0], "model.streams=image")
    assert "not fetched" in livlr("models", "list", *options)
    assert DIGEST in livlr("models", "fetch", *options)
    assert "not fetched" not in livlr("models", "list", *options)
    checkpoint.cached().write_bytes(b"other")
    assert "is not the published file" in livlr("models", "fetch", *options, status=1)
