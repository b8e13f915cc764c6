import jax
import numpy as np
import pytest
from sklearn import metrics as sk

from rad_jax import metrics

PAIRS = [(metrics.auroc, sk.roc_auc_score), (metrics.average_precision, sk.average_precision_score)]
each_metric = pytest.mark.parametrize(("ours", "theirs"), PAIRS)
on_both_paths = pytest.mark.parametrize("wrap", [lambda f: f, jax.jit], ids=["host", "jit"])


def case(seed):
    rng = np.random.default_rng(seed)
    truth = np.append([True, False], rng.random(58) < 0.3)
    scores = np.round(rng.normal(truth), seed % 3).astype(np.float32)
    return scores, truth, np.append([True, True], rng.random(58) < 0.7)


@each_metric
@on_both_paths
def test_ties_and_padding_match_scikit_learn(ours, theirs, wrap):
    for scores, truth, mask in map(case, range(20)):
        assert wrap(ours)(scores, truth) == pytest.approx(theirs(truth, scores), abs=1e-6)
        padded = wrap(ours)(np.where(mask, scores, np.nan), np.where(mask, truth, -1), mask)
        assert padded == pytest.approx(theirs(truth[mask], scores[mask]), abs=1e-6)


@each_metric
def test_vmap(ours, theirs):
    cases = [case(seed) for seed in range(4)]
    found = jax.vmap(ours)(*map(np.stack, zip(*cases, strict=True)))
    np.testing.assert_allclose(found, [theirs(t[m], s[m]) for s, t, m in cases], atol=1e-6)


@on_both_paths
def test_roc_curve(wrap):
    for scores, truth, mask in map(case, range(6)):
        points = np.stack(wrap(metrics.roc_curve)(scores, truth, mask), 1)
        expected = np.stack(sk.roc_curve(truth[mask], scores[mask], drop_intermediate=False), 1)
        assert points.shape == (61, 3)
        assert (points[mask.sum() :, :2] == 1).all()
        distinct = points[: mask.sum() + 1][
            np.append(True, np.diff(points[: mask.sum() + 1, 2]) != 0)
        ]
        np.testing.assert_allclose(distinct, expected, atol=1e-6)


@each_metric
@on_both_paths
def test_no_made_up_value(ours, theirs, wrap):
    scores = np.array([0.1, 0.2, 0.3])
    assert np.isnan(wrap(ours)(scores, np.zeros(3, bool)))
    assert np.isnan(wrap(ours)(scores, np.ones(3, bool)))
    for truth in ([True, False, False], [False, True, False]):
        assert np.isnan(wrap(ours)(np.array([np.nan, 1, 0]), np.array(truth)))


@each_metric
@on_both_paths
def test_infinite_scores_rank_as_extremes(ours, theirs, wrap):
    scores = np.array([np.inf, np.inf, 0, -np.inf, -np.inf, 5])
    truth, mask = np.array([1, 0, 1, 0, 1, 0]), np.arange(6) < 5
    expected = theirs(truth[:5], np.clip(scores[:5], -9, 9))
    assert wrap(ours)(scores, truth, mask) == pytest.approx(expected, abs=1e-6)


def test_input_forms():
    assert metrics.auroc(np.array([[0], [200], [255]], np.uint8), [0, 0, 1]) == 1
    assert metrics.auroc(1.7e9 + np.arange(4), [0, 0, 1, 1]) == 1


def test_other_label_codes_are_refused():
    with pytest.raises(ValueError, match="-1, 1"):
        metrics.auroc([0.1, 0.2], [1, -1])
    with pytest.raises(ValueError, match="3 entries"):
        metrics.auroc([0.1, 0.2], [1, 0, 0])


def test_other_codes_under_jit_give_nan_and_not_a_rounded_answer():
    scores, auroc = np.arange(4.0), jax.jit(metrics.auroc)
    assert auroc(scores, np.array([0, 0, 1, 1])) == 1
    assert np.isnan(auroc(scores, np.array([0, -1, 1, 1])))
    assert np.isnan(auroc(scores, scores > 1, np.array([1, 0.5, 1, 1])))
