import jax
import numpy as np
import pytest

import rad_jax as rad
from tests.reference import table

X, TRUTH = table()
KEY = jax.random.key(0)


def row_numbers(split, count=600):
    """The source rows of a split whose last column is the row number."""
    last = np.concatenate([split.train.x[:, -1], split.x_test[:, -1]])
    return np.split(
        np.round((last - last.min()) / np.ptp(last) * (count - 1)).astype(int), [len(split.train.x)]
    )


def test_a_split_follows_the_paper():
    x = np.c_[X * 5 + 3, np.arange(600)]
    split = rad.protocols.tabular(x, TRUTH)(KEY)
    train, test = row_numbers(split)
    normal, anomaly, unlabeled = split.train.groups
    assert (len(train), (~unlabeled).sum()) == (420, 21)
    assert sorted([*train, *test]) == list(range(600))
    assert TRUTH[train][anomaly].all()
    assert not TRUTH[train][normal].any()
    np.testing.assert_array_equal(split.is_anomaly, TRUTH[test])
    expected = (x - x[train].mean(0)) / x[train].std(0)
    np.testing.assert_allclose(split.train.x, expected[train], atol=1e-5)
    np.testing.assert_allclose(split.x_test, expected[test], atol=1e-5)


def test_keys_decide_splits_and_rows_are_equally_likely():
    task = rad.protocols.tabular(np.c_[X, np.arange(600)], TRUTH, labeled_fraction=0.2)
    tests = [row_numbers(task(jax.random.key(seed)))[1] for seed in [*range(200), 0]]
    np.testing.assert_array_equal(tests[0], tests[-1])
    counts = np.bincount(np.concatenate(tests[:-1]))
    assert counts.std() == pytest.approx(np.sqrt(200 * 0.3 * 0.7), rel=0.15)


def test_a_single_anomaly_is_labeled_for_every_seed():
    task = rad.protocols.tabular(X, np.arange(600) == 7)
    assert all(task(jax.random.key(seed)).train.groups.anomaly.sum() == 1 for seed in range(20))


def test_hidden_truth_and_test_rows_do_not_leak():
    x = np.c_[X, np.arange(600)]
    split = rad.protocols.tabular(x, TRUTH)(KEY)
    train, test = row_numbers(split)
    hidden = np.concatenate([train[split.train.groups.unlabeled], test])
    truth, moved = TRUTH.copy(), x.copy()
    truth[hidden] = np.random.default_rng(0).permutation(truth[hidden])
    moved[test[0]] = 1e12
    shuffled = rad.protocols.tabular(x, truth)(KEY).train
    fits = [rad.fit(rad.shallow(), data) for data in (split.train, shuffled)]
    np.testing.assert_array_equal(fits[0].weights, fits[1].weights)
    np.testing.assert_allclose(
        rad.protocols.tabular(moved, TRUTH)(KEY).train.x, split.train.x, atol=1e-5
    )


@pytest.mark.parametrize("change", [lambda x: x + 1.7e9, lambda x: x * 1e-30, lambda x: x * 1e60])
def test_offsets_and_units_cost_nothing(change):
    plain, changed = (rad.protocols.tabular(x, TRUTH)(KEY) for x in (X, change(X)))
    np.testing.assert_allclose(changed.x_test, plain.x_test, atol=1e-5)


def test_a_constant_column_becomes_zero():
    almost = np.where(TRUTH, 0.1 + 0.2, 0.3)
    split = rad.protocols.tabular(np.c_[X, almost, np.full(600, 7.3)], TRUTH)(KEY)
    assert not split.train.x[:, -2:].any()
    assert not split.x_test[:, -2:].any()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"is_anomaly": np.where(TRUTH, -1, 1)}, "holds -1, 1"),
        ({"is_anomaly": TRUTH[1:]}, "599 entries"),
        ({"is_anomaly": np.zeros(600)}, "At least one anomaly"),
        ({"labeled_fraction": 0}, r"\(0, 1\]"),
        ({"test_fraction": 1}, r"\(0, 1\)"),
        ({"x": X * np.nan}, "row 0, column 0"),
    ],
)
def test_refusals(change, message):
    with pytest.raises(ValueError, match=message):
        rad.protocols.tabular(**{"x": X, "is_anomaly": TRUTH} | change)


@pytest.mark.parametrize(("amount", "count"), [(1, 1), (5, 5), (0.1, 6)])
def test_anomalies_only(amount, count):
    split = rad.protocols.anomalies_only(np.c_[X, np.arange(600)], TRUTH, labeled_anomalies=amount)(
        KEY
    )
    assert np.sum(split.train.groups, 1).tolist() == [0, count, 420 - count]
    assert TRUTH[row_numbers(split)[0]][split.train.groups.anomaly].all()


@pytest.mark.parametrize("protocol", [rad.protocols.tabular, rad.protocols.anomalies_only])
def test_unseen_anomalies_appear_only_at_test_time(protocol):
    unseen = np.arange(600) < 40
    split = protocol(np.c_[X, 100 * unseen], TRUTH, unseen=unseen)(KEY)
    assert not split.train.x[:, -1].any()
    assert (len(split.train.x), len(split.x_test)) == (392, 168 + 12)
    assert split.is_anomaly[-12:].all()
    with pytest.raises(ValueError, match="isn't an anomaly"):
        protocol(X, TRUTH, unseen=~TRUTH)


@pytest.mark.parametrize(("asked", "labeled"), [(1.0, 63), (0.5, 32), (63, 63), (5, 5)])
def test_the_test_set_keeps_its_share_however_many_anomalies_are_labeled(asked, labeled):
    x, truth = table()
    for key in jax.random.split(KEY, 3):
        train, _, tested = rad.protocols.anomalies_only(x, truth, labeled_anomalies=asked)(key)
        assert (train.groups.anomaly.sum(), tested.sum(), len(tested)) == (labeled, 27, 180)
    with pytest.raises(ValueError, match="63 anomalies are available"):
        rad.protocols.anomalies_only(x, truth, labeled_anomalies=64)(KEY)


def test_splits_round_as_they_did_when_checkpoints_were_stored():
    @jax.jit
    def released(x, rows):
        x, share = x[rows], (rows >= 0).astype(x.dtype) / (rows >= 0).sum()
        mean = share @ x
        variance = share @ x**2 - mean**2
        return (x - mean) * jax.numpy.where(variance > 1e-4 * mean**2, jax.lax.rsqrt(variance), 0)

    x, is_anomaly = table()
    task = rad.protocols.tabular(x, is_anomaly).with_rows(number=np.arange(len(x)))
    train = task(jax.random.key(0)).train
    np.testing.assert_array_equal(train.x, released(task.x, train.extras["number"]))
