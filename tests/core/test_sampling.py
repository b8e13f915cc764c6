import jax
import numpy as np
import pytest
from scipy import stats

import rad_jax as rad
from rad_jax.core.sampling import RowIndex

KEY = jax.random.key(0)


def index_of(sizes):
    group = np.random.default_rng(0).permutation(np.repeat(np.arange(4), sizes))
    return group, RowIndex.of(rad.Groups(group == 0, group == 1, group == 2))


@pytest.mark.parametrize(
    ("sizes", "counts"),
    [((9, 1, 30, 5), [4, 2, 6]), ((0, 3, 30, 5), [0, 2, 10]), ((9, 3, 0, 5), [10, 2, 0])],
)
def test_fixed_counts_draw_evenly_and_skip_padding(sizes, counts):
    group, index = index_of(sizes)
    rows, claimed = map(np.asarray, index.batches((4, 2, 6), KEY, np.arange(500)))
    np.testing.assert_array_equal(group[rows], claimed)
    assert all(np.bincount(batch, minlength=3).tolist() == counts for batch in claimed)
    pool = np.bincount(rows.ravel(), minlength=len(group))[group == np.argmax(counts)]
    assert stats.chisquare(pool).pvalue > 1e-3


def test_each_epoch_is_a_new_uniform_permutation():
    group, index = index_of((5, 2, 16, 4))
    rows, claimed = map(np.asarray, index.batches(10, KEY, np.arange(4600)))
    np.testing.assert_array_equal(group[rows], claimed)
    epochs = rows.reshape(2000, 23)
    assert (np.sort(epochs) == np.flatnonzero(group < 3)).all()
    first_two = np.unique(epochs[:, :2], axis=0, return_counts=True)[1]
    assert stats.chisquare(np.pad(first_two, (0, 23 * 22 - len(first_two)))).pvalue > 1e-3
