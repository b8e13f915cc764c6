"""Rows in a file give the fit of the same rows in memory, and are never read whole."""

import chex
import jax
import numpy as np
import pytest

import rad_jax as rad
from rad_jax.core import lazy_rows
from rad_jax.runtime.watch import Watch
from rad_jax.solvers.gradient import streaming
from tests.reference import as_data, three_groups

DATA = as_data(three_groups(sizes=(60, 20, 1920)))
RECIPE = rad.deep(rad.networks.MLP((4,), batch_norm=True), steps=30, batch_size=(2, 2, 4))
slow = pytest.mark.slow


class Stored:
    """As strict as an HDF5 data set, and it notes the most rows that it gave at once."""

    def __init__(self, x):
        self._x, self.shape, self.dtype, self.most = x, x.shape, x.dtype, 0

    def __getitem__(self, rows):
        assert isinstance(rows, slice) or (np.diff(rows) > 0).all()
        self.most = max(self.most, len(found := self._x[rows]))
        return found


@pytest.fixture(autouse=True)
def _small_pieces(monkeypatch):
    monkeypatch.setattr(lazy_rows, "PIECE_VALUES", 1000)
    monkeypatch.setattr(streaming, "BLOCK_BYTES", 1000)


def mapped(x, path):
    np.save(path, x)
    return np.load(path, mmap_mode="r")


@pytest.mark.parametrize(
    "settings",
    [
        {},
        *(
            pytest.param(s, marks=slow)
            for s in (
                {"batch_size": 9},
                {"patience": 2, "check_every": 5},
                {"risk": "deep_sad", "model": None},
            )
        ),
    ],
)
def test_a_streamed_fit_is_the_fit_in_memory(settings):
    x, recipe = np.array(DATA.x), RECIPE.replace(**settings)
    x[100, 2] = -999_999
    stored, weights = Stored(x), 1 + np.arange(len(x)) % 2
    fits = [
        rad.fit(recipe, rad.Data(rows, DATA.groups).with_rows(weights=weights))
        for rows in (stored, x)
    ]
    chex.assert_trees_all_close(fits[0].history["risk"], fits[1].history["risk"], atol=1e-3)
    np.testing.assert_allclose(
        rad.score(fits[0], stored), rad.score(fits[1], x), rtol=1e-2, atol=0.02
    )
    assert stored.most <= 400 or settings  # Validation rows and a head's rows are sampled whole.


@slow
@pytest.mark.parametrize("dtype", ["uint8", "float16", ">f8"])
def test_pictures_in_one_file_a_group(dtype, tmp_path):
    rng = np.random.default_rng(0)
    groups = [rng.integers(256, size=(n, 8, 8, 1)).astype(dtype) for n in (20, 5, 90)]
    files = [mapped(x, tmp_path / f"{n}.npy") for n, x in enumerate(groups)]
    data, recipe = as_data(files), rad.deep(steps=10, batch_size=(2, 2, 4))
    assert isinstance(data.x, lazy_rows.LazyRows) and data.x.dtype == np.dtype(dtype).newbyteorder(
        "="
    )
    expected = rad.score(
        rad.fit(recipe, as_data([x.astype(np.float32) for x in groups])), groups[2].astype(float)
    )
    for rows in (data, as_data(groups)):
        np.testing.assert_allclose(rad.score(rad.fit(recipe, rows), files[2]), expected, atol=5e-3)
    assert as_data(groups).x.dtype == ("uint8" if dtype == "uint8" else "float32")


def test_lazy_rows_index_as_an_array_does():
    x, rng = np.arange(300.0).reshape(50, 6), np.random.default_rng(0)
    rows = lazy_rows.LazyRows.of(Stored(x[:20]), x[20:23], Stored(x[23:]))
    for index in (
        7,
        -1,
        slice(5, 40, 3),
        rng.integers(50, size=9),
        x[:, 0] > 99,
        (slice(None), 2),
        (3, 4),
    ):
        np.testing.assert_array_equal(rows[index], x[index])
    np.testing.assert_array_equal(rows, x)


def test_a_bad_value_is_named_by_its_row_in_the_file(tmp_path):
    x = np.array(DATA.x)
    x[1234, 3] = np.nan
    file, fitted = mapped(x, tmp_path / "x.npy"), rad.fit(rad.shallow("square"), DATA)
    for attempt in (
        lambda: rad.fit(RECIPE, rad.Data(file, DATA.groups)),
        lambda: rad.score(fitted, file),
    ):
        with pytest.raises(ValueError, match="row 1234, column 3"):
            attempt()
    with pytest.raises(ValueError, match="float32 can't resolve"):
        rad.fit(RECIPE, rad.Data(Stored(DATA.x + np.array([1.7e9, 0, 0, 0, 0])), DATA.groups))


@slow
def test_stored_rows_work_everywhere_else(tmp_path, arrangement):
    stored, key = rad.Data(mapped(DATA.x, tmp_path / "x.npy"), DATA.groups), jax.random.key(0)
    chex.assert_trees_all_equal(*(rad.sample_batch(data, key).x for data in (stored, DATA)))
    np.testing.assert_array_equal(*(data.hold_out(key)[1].x for data in (stored, DATA)))

    def objectives(data):
        task = lambda key: rad.Split(data, data.x, DATA.groups.anomaly)  # noqa: E731
        swept = rad.sweep(RECIPE, task, {"a": [0.1, 0.9]}, 2, directory=tmp_path / str(id(data)))
        by_key = jax.vmap(lambda key: rad.fit(RECIPE, data, key).objective)(jax.random.split(key))
        shared = rad.fit(RECIPE, data, devices=jax.local_devices()).objective
        return swept.columns["objective"], by_key, shared, rad.fit(rad.shallow(), data).objective

    chex.assert_trees_all_close(objectives(stored), objectives(DATA), atol=1e-3)


def test_a_streamed_fit_resumes(tmp_path, monkeypatch):
    data = rad.Data(Stored(DATA.x), DATA.groups)
    whole = rad.fit(RECIPE, data)

    def interrupted(*_):
        yield 0, 11
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Watch, "strides", interrupted)
        rad.fit(RECIPE, data, checkpoint=tmp_path / "state")
    chex.assert_trees_all_equal(
        rad.fit(RECIPE, data, checkpoint=tmp_path / "state").params, whole.params
    )
    resumed_in_memory = rad.fit(
        RECIPE, rad.Data(DATA.x, DATA.groups), checkpoint=tmp_path / "state"
    )
    assert resumed_in_memory.objective == whole.objective


@slow
def test_a_fit_that_is_traced_from_outside_sees_all_the_rows():
    def objectives(data):
        def started_at(value):
            pair = (lambda key, x: value * np.ones(5, np.float32), lambda w, x: x @ w)
            return rad.fit(RECIPE.replace(model=pair), data).params.params

        closed_over = jax.jit(lambda: rad.fit(RECIPE, data).objective)()
        return jax.vmap(started_at)(np.array([0.1, 0.2])), closed_over

    stored = rad.Data(Stored(DATA.x), DATA.groups)
    chex.assert_trees_all_close(objectives(stored), objectives(DATA), atol=1e-4)
