import functools
import threading
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from rad_jax.datasets import files


@pytest.fixture
def server(tmp_path, monkeypatch):
    """A folder served on loopback and its address, with an empty cache and no local data."""
    served = tmp_path / "served"
    served.mkdir()
    monkeypatch.delenv("RAD_JAX_DATA", raising=False)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setattr(files, "cache", lambda: tmp_path / "cache")
    handler = functools.partial(SimpleHTTPRequestHandler, directory=served)
    with HTTPServer(("127.0.0.1", 0), handler) as http:
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        yield served, f"http://127.0.0.1:{http.server_port}/"
        http.shutdown()
