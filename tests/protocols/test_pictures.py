import jax
import numpy as np
import pytest

import rad_jax as rad

Y = np.repeat([3, 5, 8], [200, 160, 100])
X = np.broadcast_to(np.arange(460)[:, None, None], (460, 2, 2))


def numbers(x):
    return np.round(np.asarray(x)[:, 0, 0, 0] * 459).astype(int)


def test_a_split_follows_the_paper():
    task = rad.protocols.images(
        X, Y, X[::5], Y[::5], normal_class=5, anomaly_fraction=0.25, labeled_fraction=0.1
    )
    train, x_test, is_anomaly = task(jax.random.key(0))
    normal, anomaly, pool = (numbers(train.x)[mask] for mask in train.checked().groups)
    assert (len(normal), len(anomaly), len(pool), len({*normal, *anomaly, *pool})) == (
        12,
        4,
        144,
        160,
    )
    assert (set(Y[normal]), (Y[anomaly] == 5).sum(), (Y[pool] != 5).sum()) == ({5}, 0, 36)
    np.testing.assert_array_equal(numbers(x_test), np.arange(0, 460, 5))
    np.testing.assert_array_equal(is_anomaly, Y[::5] != 5)


def test_seeds_cycle_through_the_classes_in_one_shape():
    splits = [
        rad.protocols.images(X, Y, X, Y, anomaly_fraction=0.001)(jax.random.key(s))
        for s in range(4)
    ]
    assert [set(Y[~split.is_anomaly]) for split in splits] == [{3}, {5}, {8}, {3}]
    assert {(s.train.x.shape, s.train.groups.anomaly.sum()) for s in splits} == {
        ((200, 2, 2, 1), 1)
    }


def test_refusals():
    with pytest.raises(ValueError, match="Choose from: 3, 5, 8"):
        rad.protocols.images(X, Y, X, Y, normal_class=0)
    with pytest.raises(ValueError, match="460 images, but y_test has 459"):
        rad.protocols.images(X, Y, X, Y[1:])
    with pytest.raises(ValueError, match="needs 100 training images outside class 3"):
        rad.protocols.images(X[:210], Y[:210], X, Y, anomaly_fraction=0.5)(jax.random.key(0))
