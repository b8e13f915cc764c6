import os
import subprocess
import sys
from pathlib import Path

import jax
import matplotlib
import pytest

matplotlib.use("Agg")

_TRACED = []
jax.monitoring.register_event_duration_secs_listener(
    lambda event, _, **details: event.endswith("jaxpr_trace_duration") and _TRACED.append(details)
)


def pytest_configure(config):
    """Nearly all the time goes on compiling, so the quick tests skip most of XLA's optimisation.

    With `-m ""`, programs compile just as they do for users.
    """
    if config.option.markexpr == "not slow":
        jax.config.update("jax_disable_most_optimizations", True)
        if jax.__version_info__ < (0, 11):  # A flag that XLA doesn't know ends the process.
            flags = os.environ.get("XLA_FLAGS", "")
            os.environ["XLA_FLAGS"] = f"{flags} --xla_cpu_use_fusion_emitters=false"


@pytest.fixture
def traces():
    """A list that gains an entry whenever JAX traces a function for jit."""
    _TRACED.clear()
    return _TRACED


@pytest.fixture(params=["cpu", "gpu"])
def arrangement(request, monkeypatch):
    """Runs a test with programs arranged for a CPU, and again for an accelerator."""
    monkeypatch.setattr(jax, "default_backend", lambda: request.param)
    jax.clear_caches()
    yield request.param
    jax.clear_caches()


@pytest.fixture
def start(tmp_path):
    """Starts a file of tests/scripts in a new process, with a compilation cache of its own."""
    started = []

    def start(script, *arguments):
        command = [sys.executable, "-m", f"tests.scripts.{script}", *map(str, arguments)]
        environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path), "JAX_PLATFORMS": "cpu"}
        root = Path(__file__).parent.parent
        started.append(subprocess.Popen(command, cwd=root, env=environment))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()


@pytest.fixture(autouse=True, scope="session")
def _compilation_cache(request):
    """Workers, and later runs, share compiled programs, through a folder that only we can write."""
    if cache := getattr(request.config, "cache", None):
        (folder := cache.mkdir("compiled")).chmod(0o700)
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
