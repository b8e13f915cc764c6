import os
import socket
import time

import jax
import numpy as np
import pandas as pd
import pytest

import rad_jax as rad
from rad_jax.runtime.batching import Batch
from rad_jax.solvers.linear.exact import Exact
from tests.reference import table
from tests.scripts import host

TASK = rad.protocols.tabular(*table())


@pytest.mark.slow
def test_eight_devices_agree_with_one(start):
    assert start("eight_devices").wait(600) == 0


def two_hosts(start, directories, dies=False):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    return [start("host", port, i, folder, dies and i == 1) for i, folder in enumerate(directories)]


@pytest.mark.slow
def test_two_hosts_with_disks_of_their_own_agree_with_one(start, tmp_path):
    folders = [tmp_path / "first", tmp_path / "second"]
    assert [process.wait(300) for process in two_hosts(start, folders)] == [0, 0]
    assert [len(rad.load_sweep(folder)) for folder in folders] == [11, 10]
    for rank, folder in enumerate(folders):
        rows = pd.read_csv(folder / f"{rank}.csv", index_col=0)
        pd.testing.assert_frame_equal(rows, host.sweep().to_pandas(), check_dtype=False, atol=1e-4)


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs Linux")
def test_a_killed_host_loses_only_its_unfinished_chunks(start, tmp_path):
    survivor, victim = two_hosts(start, [tmp_path] * 2, dies=True)
    assert victim.wait(300) == -9
    while survivor.poll() is None and len(rad.load_sweep(tmp_path)) <= 11:
        time.sleep(0.1)
    assert 11 < len(rad.load_sweep(tmp_path)) < 21
    resumed = host.sweep(tmp_path).to_pandas()
    pd.testing.assert_frame_equal(resumed, host.sweep().to_pandas(), atol=1e-4)


@pytest.mark.parametrize("error", [jax.errors.JaxRuntimeError, ValueError])
def test_batches_halve_until_they_fit(error, monkeypatch):
    grid, solve, tried = {"a": np.linspace(0, 1, 5)}, Exact.solve, []
    expected = rad.sweep(rad.shallow("square"), TASK, grid, 4).to_pandas()

    def cramped(self, recipe, prepared, batch, watch):
        tried.append(batch[:2])
        if batch.seeds * batch.settings > room:
            raise error("RESOURCE_EXHAUSTED: Out of memory allocating 9 GB")
        return solve(self, recipe, prepared, batch, watch)

    monkeypatch.setattr(Exact, "batch", lambda *_: Batch(4, 4))
    monkeypatch.setattr(Exact, "solve", cramped)
    room = 2
    found = rad.sweep(rad.shallow("square"), TASK, grid, 4).to_pandas()
    assert list(dict.fromkeys(tried)) == [(4, 4), (2, 4), (1, 4), (1, 2)]
    pd.testing.assert_frame_equal(found, expected, atol=1e-3)
    room = 0
    with pytest.raises(MemoryError, match="Even one run"):
        rad.sweep(rad.shallow("square"), TASK, grid, 4)


def test_the_budget_sets_the_batch(monkeypatch):
    solve, widths = Exact.solve, []
    monkeypatch.setattr(Exact, "solve", lambda *a: widths.append(a[3].settings) or solve(*a))
    task = rad.protocols.tabular(*table(rows=20_000))
    for memory in (None, 2e6):
        rad.sweep(rad.shallow("square"), task, {"a": [0.1, 0.5]}, 1, memory=memory)
    assert widths[0] == 8 > widths[-1]
