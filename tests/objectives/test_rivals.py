"""VPU and Dist-PU against their formulas in NumPy, and the rivals' use of public names alone."""

import ast
from pathlib import Path

import jax
import numpy as np
import pytest
from scipy.special import expit, xlogy

import rad_jax as rad
from tests.reference import step_of

# One checked normal, so that VPU's partner is known. The batch has too many anomalies for its data.
X = np.array([[-2.0], [3.0], [1.0], [-1.0], [0.5]], np.float32)
GROUPS, SIZES = rad.Groups.of_codes(np.array([0, 1, 1, 2, 2])), rad.GroupSizes(10.0, 10.0, 80.0)
SHARES = np.array([10, 5, 5, 40, 40]) / 100
POOL = SHARES[1:] / SHARES[1:].sum()


def model(x):
    return x[:, 0] ** 3 / 4


def evaluated(risk, progress=1.0):
    """The value, the terms, the mixed rows, and the proportion that was drawn."""
    seen = []
    step = step_of(
        model(X), GROUPS, X, lambda x: seen.append(x) or model(x), sizes=SIZES, progress=progress
    )
    value, terms = rad.deep(risk=risk).objective.evaluate(step)
    alpha = rad.deep(risk=risk).settings["mix_alpha"]
    return (
        value,
        terms,
        np.asarray(seen[0]),
        float(jax.random.beta(jax.random.split(step.key)[1], alpha, alpha)),
    )


def test_vpu():
    value, terms, mixed, kept = evaluated("vpu")
    np.testing.assert_allclose(mixed, kept * X + (1 - kept) * X[0], atol=1e-6)
    phi = expit(-model(X))
    variational = np.log(POOL @ phi[1:]) - np.log(phi[0])
    mixup = POOL @ ((np.log(kept * phi + 1 - kept) - np.log(expit(-model(mixed)))) ** 2)[1:]
    found = [value, terms["variational"], terms["mixup"]]
    np.testing.assert_allclose(found, [variational + 0.03 * mixup, variational, mixup], atol=1e-5)


@pytest.mark.parametrize("progress", [0.2, 0.75])
def test_dist_pu(progress):
    def cross_entropy(target, p):
        return -xlogy(target, p) - xlogy(1 - target, 1 - p)

    value, _, mixed, kept = evaluated("dist_pu", progress)
    partner = abs((mixed - kept * X) / (1 - kept) - X.T).argmin(1)
    s, s_mixed = expit(-model(X).astype(float)), expit(-model(mixed).astype(float))
    labels, entropy = np.r_[1, s[1:]], POOL @ cross_entropy(s, s)[1:]
    expected = 1 - s[0] + abs(POOL @ s[1:] - 0.8) / 1.6
    if progress < 0.5:
        expected += 0.002 * entropy
    else:
        mixup = kept * cross_entropy(labels, s_mixed) + (1 - kept) * cross_entropy(
            labels[partner], s_mixed
        )
        expected += 0.004 * (1 - np.cos(np.pi / 4)) * entropy
        expected += SHARES @ (0.04 * cross_entropy(s_mixed, s_mixed) + 5 * mixup)
    assert value == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("name", ["vpu", "dist_pu", "deep_sad", "devnet"])
def test_a_rival_is_one_short_file_that_a_user_could_have_written(name):
    text = (Path(rad.__file__).parent / f"objectives/{name}.py").read_text("utf-8")
    nodes = list(ast.walk(ast.parse(text)))
    used = {n.attr for n in nodes if isinstance(n, ast.Attribute) and ast.unparse(n.value) == "rad"}
    assert used <= set(rad.__all__) and text.count("rad_jax") == 1 and text.count("\n") < 80
    scope = {}
    exec(text, scope)  # As if it were pasted into a notebook.
    assert rad.deep(risk=scope[name.upper()]).settings.keys() == rad.deep(risk=name).settings.keys()
