import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import integrate, stats

import rad_jax as rad
from tests import reference

RISKS = [(rad.unbiased_risk, False), (rad.nonnegative_risk, True)]
each_risk = pytest.mark.parametrize(("risk", "clip"), RISKS)


def groups_of(*sizes):
    group = np.repeat(np.arange(len(sizes)), sizes)
    return rad.Groups(normal=group == 0, anomaly=group == 1, unlabeled=group == 2)


def test_hand_arithmetic():
    # Hinge: P+ = (0 + 1.5) / 2, N- = (0 + 1) / 2, U+ = (0 + 0.5 + 1) / 3, N+ = (5 + 1) / 2.
    scores, groups = [-2, 0.5, 4, 0, -1, -0.5, 0], groups_of(2, 2, 3)
    settings = {"loss": "hinge", "a": 0.4, "anomaly_prior": 0.25}
    r2, terms = rad.unbiased_risk(scores, groups, **settings, return_terms=True)
    np.testing.assert_allclose(terms, [0.75, 0.5, 0.5, 3, -0.25])
    assert r2 == pytest.approx(0.6 * 0.75 * 0.75 + 0.25 * 0.5 - 0.4 * 0.25)
    assert rad.nonnegative_risk(scores, groups, **settings) == pytest.approx(0.4625)


@each_risk
@pytest.mark.parametrize("loss", reference.LOSSES)
@pytest.mark.parametrize("separation", [0, 4])
def test_value_and_gradients_match_finite_differences(risk, clip, loss, separation):
    groups = groups_of(4, 3, 6)
    scores = np.random.default_rng(1).normal(size=13) + separation * (groups.anomaly - 0.5)
    point = np.append(scores, [0.3, 0.4])

    def expected(p):
        return reference.risk(*(p[:13][mask] for mask in groups), loss, p[13], p[14], clip)

    ours = jax.jit(jax.value_and_grad(lambda p: risk(p[:13], groups, loss, p[13], p[14])))
    value, gradient = ours(point)
    slopes = [(expected(point + h) - expected(point - h)) / 2e-6 for h in 1e-6 * np.eye(15)]
    assert value == pytest.approx(expected(point), abs=1e-5)
    np.testing.assert_allclose(gradient, slopes, atol=1e-5)


def test_r2_is_unbiased_and_r1_never_negative():
    rng, prior, draws, f = np.random.default_rng(0), 0.3, 40_000, reference.LOSSES["logistic"]
    means = np.concatenate(
        [
            np.tile([-2.0] * 5 + [2.0] * 3, (draws, 1)),
            np.where(rng.random((draws, 10)) < prior, 2, -2),
        ],
        1,
    )
    scores, groups = rng.normal(means), groups_of(5, 3, 10)
    r2, r1 = (
        np.asarray(jax.vmap(lambda s, risk=risk: risk(s, groups, "logistic", 0.9, prior))(scores))
        for risk, _ in RISKS
    )
    truth = integrate.quad(lambda z: f(z) * stats.norm.pdf(z, 2), -10, 14)[0]
    assert abs(r2.mean() - truth) < 3 * stats.sem(r2)
    assert r2.min() < 0 <= r1.min()
    assert r1.mean() > truth + 10 * stats.sem(r1)


@each_risk
def test_vmap_over_settings(risk, clip):
    scores, groups = np.linspace(-2, 2, 9), groups_of(3, 3, 3)
    a, prior = np.array([0, 0.5, 1]), np.array([0.1, 0.2, 0.9])
    found = jax.vmap(lambda a, p: risk(scores, groups, "square", a, p))(a, prior)
    expected = [
        reference.risk(*scores.reshape(3, 3), "square", *pair, clip)
        for pair in zip(a, prior, strict=True)
    ]
    np.testing.assert_allclose(found, expected, atol=1e-6)


@each_risk
@pytest.mark.parametrize("junk", [np.nan, np.inf, 1e30])
def test_padding_has_no_effect(risk, clip, junk):
    scores = np.linspace(-2, 2, 9)
    padded = jax.value_and_grad(risk)(np.append(scores, junk), groups_of(3, 3, 3, 1), "square")
    plain = jax.value_and_grad(risk)(scores, groups_of(3, 3, 3), "square")
    assert padded[0] == pytest.approx(plain[0])
    np.testing.assert_allclose(padded[1], np.append(plain[1], 0), atol=1e-7)


@each_risk
@pytest.mark.parametrize("sizes", [(0, 2, 4), (2, 0, 4), (3, 3, 0), (0, 0, 0, 6)])
def test_an_empty_group_adds_nothing_under_jit(risk, clip, sizes):
    function = jax.jit(jax.value_and_grad(lambda s, g: risk(s, g, "hinge", 0.5, 0.2)))
    value, gradient = function(jnp.zeros(6), groups_of(*sizes))
    p, n, u = (size > 0 for size in sizes[:3])
    bracket = u - 0.2 * n
    assert value == pytest.approx(0.4 * p + 0.2 * n + 0.5 * (max(bracket, 0) if clip else bracket))
    assert np.isfinite(gradient).all()


@each_risk
@pytest.mark.parametrize(("sizes", "a"), [((0, 2, 4), 1), ((3, 3, 0), 0)])
def test_the_default_a_follows_the_groups(risk, clip, sizes, a):
    scores, groups = np.linspace(-2, 2, 6), groups_of(*sizes)
    assert risk(scores, groups) == pytest.approx(risk(scores, groups, a=a))


@each_risk
def test_shapes_and_types_of_scores(risk, clip):
    scores, groups = np.arange(6), groups_of(2, 2, 2)
    for form in (scores[:, None], scores.astype(np.uint8), scores.tolist(), jnp.bfloat16(scores)):
        assert risk(form, groups) == risk(scores.astype(np.float32), groups)
    with pytest.raises(ValueError, match=r"shape \(6, 2\)"):
        risk(np.zeros((6, 2)), groups)


@each_risk
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"a": 1.5}, r"a must be a number in \[0, 1\]"),
        ({"anomaly_prior": 0}, r"anomaly_prior must be a number in \(0, 1\)"),
        ({"groups": groups_of(1, 1, 2)}, "4 entries, but there are 3 rows"),
        ({"groups": rad.Groups([1, 1, 0], [0, 1, 0])}, "Row 1 is in the groups normal and anomaly"),
        ({"groups": rad.Groups(anomaly=[1, -1, 0])}, "anomaly must hold True and False"),
    ],
)
def test_refusals(risk, clip, change, message):
    with pytest.raises(ValueError, match=message):
        risk(**{"scores": np.zeros(3), "groups": groups_of(1, 1, 1)} | change)


@pytest.mark.parametrize("risk", [rad.unbiased_risk, rad.nonnegative_risk])
def test_numbers_in_a_traced_mask_count_rows_that_many_times(risk):
    scores, group = np.sin(np.arange(9.0)), np.arange(9) % 3
    counts, masks = np.array([1, 3, 2, 0, 1, 1, 4, 2, 5]), group == np.arange(3)[:, None]
    expected = float(risk(scores.repeat(counts), rad.Groups(*masks.repeat(counts, 1))))
    for weights in (counts, counts / 100):
        assert jax.jit(risk)(scores, rad.Groups(*masks * weights)) == pytest.approx(
            expected, abs=1e-6
        )
    assert np.isnan(jax.jit(risk)(scores, rad.Groups(*masks * -counts)))
