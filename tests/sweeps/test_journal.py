import _thread
import errno
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import pytest
from pandas.testing import assert_frame_equal

import rad_jax as rad
from rad_jax.runtime.batching import Batch
from rad_jax.solvers.linear.exact import Exact
from rad_jax.sweeps.engine import evaluate, execute
from rad_jax.sweeps.journal import chunks
from tests.reference import as_data, table, three_groups
from tests.scripts import killed

TASK = rad.protocols.tabular(*table())
SQUARE = rad.shallow("square")
GRID = {"a": [0.1, 0.5]}


@pytest.fixture
def computed(monkeypatch):
    """Gains an entry for each run that is computed."""
    runs, join = [], evaluate.join
    monkeypatch.setattr(evaluate, "join", lambda p: runs.extend((c := join(p)).runs) or c)
    return runs


def assert_same(one, other):
    assert_frame_equal(one.to_pandas(), other.to_pandas(), check_exact=True)


def test_only_missing_runs_are_computed(tmp_path, computed):
    wide = {"a": [0.9, 0.5, 0.1], "anomaly_prior": [0.2, 0.3]}
    for grid, seeds, new in [(GRID, 3, 6), (GRID, 3, 0), (GRID, [4, 1], 2), (wide, 5, 22)]:
        computed.clear()
        result = rad.sweep(SQUARE, TASK, grid, seeds, directory=tmp_path / "new/folder")
        assert len(computed) == new
        assert_same(result, rad.sweep(SQUARE, TASK, grid, seeds))
    assert_same(rad.load_sweep(tmp_path / "new/folder"), result)


def test_a_setting_listed_twice(tmp_path):
    for _ in range(2):
        result = rad.sweep(SQUARE, TASK, {"a": [0.5, 0.5]}, 2, directory=tmp_path)
        assert_same(result, rad.sweep(SQUARE, TASK, {"a": [0.5, 0.5]}, 2))


def one_cell_changed():
    x, y = table()
    x[17, 3] += 1
    return rad.protocols.tabular(x, y)


@pytest.mark.parametrize(
    ("recipe", "task"),
    [
        (SQUARE, one_cell_changed()),
        (SQUARE, rad.protocols.tabular(table()[0], np.roll(table()[1], 1))),
        (SQUARE, rad.protocols.tabular(*table(), labeled_fraction=0.06)),
        (SQUARE, rad.protocols.anomalies_only(*table(), labeled_anomalies=5)),
        (SQUARE.replace(anomaly_prior=0.2000001), TASK),
    ],
)
def test_other_data_or_settings_neither_reuse_nor_destroy(recipe, task, tmp_path, computed):
    old = rad.sweep(SQUARE, TASK, {"tolerance": [1e-3, 1e-4]}, 3, directory=tmp_path)
    new = rad.sweep(recipe, task, {"tolerance": [1e-3]}, 2, directory=tmp_path)
    assert len(computed) == 8
    assert_same(rad.load_sweep(tmp_path), new)
    assert_same(rad.load_sweep(tmp_path, earlier=1), old)


def test_a_function_task_is_known_by_its_splits(tmp_path, computed):
    groups = three_groups()

    def task(key):
        return rad.Split(as_data(groups), groups[2], np.arange(160) < 16)

    for change, total in [(0, 2), (0, 2), (1, 4)]:
        groups[1][0] += change
        rad.sweep(SQUARE, task, seeds=2, directory=tmp_path)
        assert len(computed) == total


def test_many_small_families_share_one_file(tmp_path):
    grid = {"labeled_fraction": np.linspace(0.1, 0.101, 20)}
    rad.sweep(SQUARE, TASK, grid, 2, directory=tmp_path)
    assert len(rad.load_sweep(tmp_path)) == 40
    assert len(list(tmp_path.glob("chunks/*"))) == 1


@pytest.mark.parametrize(("file_bytes", "files"), [(1 << 20, 1), (0, 3)])
def test_a_finished_run_is_saved_while_the_next_goes_on(file_bytes, files, tmp_path, monkeypatch):
    def waits_for_the_last_run(self, wave, batch, run=evaluate.Evaluator.run):
        for _ in range(3000):
            if len(rad.load_sweep(tmp_path)) == wave[0].seeds[0]:
                return run(self, wave, batch)
            time.sleep(0.01)
        raise TimeoutError

    monkeypatch.setattr(evaluate.Evaluator, "run", waits_for_the_last_run)
    monkeypatch.setattr(Exact, "batch", lambda *_: Batch(1, 8))
    monkeypatch.setattr(execute, "CHUNK_SECONDS", 0.01)
    for name, value in {"SAVE_SECONDS": 0.01, "FILE_SECONDS": 0, "FILE_BYTES": file_bytes}.items():
        monkeypatch.setattr(chunks, name, value)
    result = rad.sweep(SQUARE, TASK, seeds=3, directory=tmp_path, keep="scores")
    assert len(list(tmp_path.glob("chunks/*"))) == files
    found = [rad.metrics.auroc(*result.scores(run)) for run in range(3)]
    np.testing.assert_allclose(found, result.columns["auroc"][0], atol=1e-6)


def test_new_or_edited_metrics_and_kept_things_are_computed(tmp_path, computed):
    def run(**options):
        computed.clear()
        return rad.sweep(SQUARE, TASK, GRID, 2, directory=tmp_path, **options)

    run()
    assert set(run(metrics={"m": lambda s, _: 1}).to_pandas().m) == {1}
    assert set(run(metrics={"m": lambda s, _: 2}).to_pandas().m) == {2}
    with pytest.raises(LookupError, match="wasn't kept"):
        rad.load_sweep(tmp_path).model(0)
    live = run(keep=["model", "scores"])
    assert len(computed) == 4
    run(keep="scores")
    assert not computed
    loaded = rad.load_sweep(tmp_path)
    x_test = TASK(jax.random.key(1)).x_test
    np.testing.assert_array_equal(loaded.scores(seed=1, a=0.5), live.scores(3))
    np.testing.assert_allclose(rad.score(loaded.model(3), x_test), live.scores(3)[0], atol=1e-5)


def test_two_scripts_at_once_make_one_table(tmp_path):
    calls = [({"a": [0.1, 0.5]}, range(40)), ({"a": [0.5, 0.9]}, range(20, 60))]
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda call: rad.sweep(SQUARE, TASK, *call, directory=tmp_path), calls))
    whole = rad.sweep(SQUARE, TASK, {"a": [0.1, 0.5, 0.9]}, 60).to_pandas()
    both = rad.load_sweep(tmp_path).to_pandas().merge(whole, on=["a", "seed"])
    assert len(both) == 140
    assert both.auroc_x.equals(both.auroc_y)


@pytest.mark.slow
def test_killed_twenty_times(tmp_path, start, computed):
    assert start("killed", tmp_path / "runs").wait(300) == 0
    finished = len(rad.load_sweep(tmp_path / "runs"))
    resumed = killed.sweep(tmp_path / "runs")
    assert len(computed) == len(resumed) - finished
    assert_same(resumed, killed.sweep(None))


def test_a_full_disk(tmp_path, monkeypatch, computed):
    rad.sweep(SQUARE, TASK, GRID, 2, directory=tmp_path)
    room = iter([True])

    def write_out(_):
        if not next(room, False):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", write_out)
        with pytest.raises(OSError, match=r"No space left on device.*chunks"):
            rad.sweep(SQUARE, TASK, GRID, 5, directory=tmp_path)
    assert not list(tmp_path.rglob("*.partial"))
    assert "6 of 10 runs are pending" in repr(rad.load_sweep(tmp_path))
    computed.clear()
    resumed = rad.sweep(SQUARE, TASK, GRID, 5, directory=tmp_path)
    assert len(computed) == 6
    assert_same(resumed, rad.sweep(SQUARE, TASK, GRID, 5))


def test_ctrl_c_keeps_what_is_finished(tmp_path, monkeypatch, request):
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # Background jobs ignore it.
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, handler))
    run, finished = evaluate.Evaluator.run, []

    def interrupted(self, wave, batch):
        yield from run(self, wave, batch)
        finished.append(wave)
        if wave[0].seeds == [5]:
            _thread.interrupt_main()
        time.sleep(0.01)

    monkeypatch.setattr(evaluate.Evaluator, "run", interrupted)
    monkeypatch.setattr(Exact, "batch", lambda *_: Batch(1, 8))
    monkeypatch.setattr(execute, "CHUNK_SECONDS", 0.05)
    with pytest.raises(KeyboardInterrupt):
        rad.sweep(SQUARE, TASK, GRID, 5000, directory=tmp_path, devices=jax.devices()[:1])
    assert 0 < len(rad.load_sweep(tmp_path)) == 2 * len(finished) < 10_000


def test_a_damaged_chunk_is_computed_again_and_left_in_place(tmp_path):
    whole = rad.sweep(SQUARE, TASK, GRID, 2, directory=tmp_path)
    chunk = next(tmp_path.glob("chunks/*"))
    chunk.write_bytes(chunk.read_bytes()[:200])
    with pytest.warns(UserWarning, match="damaged"):
        assert_same(rad.sweep(SQUARE, TASK, GRID, 2, directory=tmp_path), whole)
    assert chunk.exists()


def test_a_folder_with_no_sweep(tmp_path):
    with pytest.raises(FileNotFoundError, match="holds no sweep"):
        rad.load_sweep(tmp_path / "typo")
