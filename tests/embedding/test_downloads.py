"""Tests of weights downloads from a real HTTP server on loopback."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from huggingface_hub import constants

from camtrap_al.domain.errors import UserError
from camtrap_al.embedding import downloads
from camtrap_al.embedding.downloads import PublishedWeights, fetch_published_weights

WEIGHTS = bytes(range(256)) * 40


class HubHandler(BaseHTTPRequestHandler):
    """Responds with the server's next body, or with its error status if none remains."""

    def do_GET(self):
        start = int(self.headers.get("Range", "bytes=0-")[6:-1])
        self.server.range_starts.append(start)
        self.server.authorization = self.headers.get("Authorization")
        if not self.server.bodies:
            self.send_error(self.server.error_status)
            return
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", len(WEIGHTS) - start)
        self.send_header("Content-Range", f"bytes {start}-{len(WEIGHTS) - 1}/{len(WEIGHTS)}")
        self.end_headers()
        self.wfile.write(self.server.bodies.pop(0)[start:])

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    published = PublishedWeights(
        "0" * 40, len(WEIGHTS), hashlib.sha256(WEIGHTS).hexdigest(), "as {file}"
    )
    with ThreadingHTTPServer(("127.0.0.1", 0), HubHandler) as server:
        server.range_starts, server.bodies, server.error_status = [], [], 503
        url = f"http://127.0.0.1:{server.server_port}/weights"
        monkeypatch.setitem(downloads.PUBLISHED_WEIGHTS, "net", published)
        monkeypatch.setattr(downloads, "hf_hub_url", lambda *_, **__: url)
        monkeypatch.setattr(downloads, "get_cache_directory", lambda: tmp_path)
        monkeypatch.setattr(constants, "DOWNLOAD_CHUNK_SIZE", 1000)
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_interrupted_download_reports_hint_and_resumes(hub):
    hub.bodies = [WEIGHTS[:4000]]
    with pytest.raises(UserError, match=r"again to resume.*another computer as .*net.safetensors"):
        fetch_published_weights("net")
    hub.range_starts, hub.bodies = [], [WEIGHTS]
    assert (
        fetch_published_weights("net").read_bytes()
        == fetch_published_weights("net").read_bytes()
        == WEIGHTS
    )
    assert hub.range_starts == [4000]


def test_download_with_wrong_checksum_is_discarded(hub):
    hub.bodies = [WEIGHTS[::-1], WEIGHTS]
    with pytest.raises(UserError, match="not the published file"):
        fetch_published_weights("net")
    assert fetch_published_weights("net").read_bytes() == WEIGHTS


def test_offline_mode_sends_no_request_and_uses_copied_file(hub, tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(UserError, match="HF_HUB_OFFLINE"):
        fetch_published_weights("net")
    (tmp_path / "net.safetensors").write_bytes(WEIGHTS)
    assert fetch_published_weights("net").read_bytes() == WEIGHTS
    assert not hub.range_starts


def test_download_sends_hf_token(hub, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_example")
    hub.bodies = [WEIGHTS]
    fetch_published_weights("net")
    assert hub.authorization == "Bearer hf_example"


@pytest.mark.parametrize(
    ("status", "hint", "suggests_retry"),
    [(401, "HF_TOKEN", False), (404, "HF_ENDPOINT", False), (503, "wait", True)],
)
def test_download_error_includes_http_status_and_hint(hub, status, hint, suggests_retry):
    hub.error_status = status
    with pytest.raises(UserError, match=f"HTTP {status} .*{hint}") as raised:
        fetch_published_weights("net")
    assert ("again to resume" in str(raised.value)) == suggests_retry
