"""Code whose behaviour changes gives new results, and code that doesn't reuses the old."""

import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from sklearn.base import BaseEstimator

import rad_jax as rad
from rad_jax.recipes import behaviours
from tests.reference import as_data, table, three_groups

DATA, TASK = as_data(three_groups()), rad.protocols.tabular(*table())
KNOB = SimpleNamespace(value=1.0)


@pytest.fixture(autouse=True)
def _knob_at_one():
    KNOB.value = 1.0


def loss(z):
    return (KNOB.value - z) ** 2


@jax.custom_jvp
def own_derivative(z):
    return z**2


own_derivative.defjvps(lambda dz, _, z: 2 * KNOB.value * z * dz)


def on_the_host(x):
    return np.asarray(x) * np.float32(KNOB.value)


class Scaled(nn.Module):
    @nn.compact
    def __call__(self, x):
        return KNOB.value * nn.Dense(1)(x)


def stamp(recipe):
    return behaviours.Tracer().stamp(recipe, DATA)


@pytest.mark.parametrize(
    "settings",
    [
        {"loss": loss},
        {"loss": jax.jit(loss)},
        {"loss": own_derivative},
        {"loss": jax.checkpoint(loss)},
        {"loss": lambda z: jax.lax.cond(z.sum() > 0, loss, loss, z)},
        {"augment": lambda key, x: jax.pure_callback(on_the_host, x, x)},
        {"loss": lambda z: jnp.interp(z, np.arange(99.0), np.arange(99.0) * KNOB.value)},
        {"risk": lambda scores, groups: (scores * KNOB.value).mean()},
        {"model": Scaled()},
        {"model": rad.networks.MLP(activation=loss)},
        {"optimizer": lambda rate: optax.sgd(rate * KNOB.value)},
        {"optimizer": optax.sgd(lambda step: KNOB.value / (1 + step))},
        {"schedule": lambda step: KNOB.value},
        {"augment": lambda key, x: x + KNOB.value * jax.random.normal(key, x.shape)},
    ],
    ids=lambda settings: next(iter(settings)),
)
def test_a_stamp_follows_what_each_part_does(settings):
    recipe = rad.deep(**settings)
    first, again = stamp(recipe), stamp(recipe)
    KNOB.value = 1.0001
    assert first == again != stamp(recipe)
    KNOB.value = 1.0
    assert stamp(recipe) == first


def test_built_in_parts_are_not_traced():
    assert stamp(rad.paper_recipe("cifar10")) is stamp(rad.deep(rad.networks.MLP())) is None


@pytest.mark.parametrize("function", [loss, pytest.param(jax.jit(loss), marks=pytest.mark.slow)])
@pytest.mark.parametrize("how", ["fit", "vmap", "sweep", "folder"])
def test_a_changed_loss_gives_new_results(function, how, tmp_path):
    recipe = rad.shallow(function, l2=1)
    run = {
        "fit": lambda: rad.fit(recipe, DATA).objective,
        "vmap": lambda: jax.vmap(rad.fit, (0, None))(rad.stack([recipe] * 2), DATA).objective,
        "sweep": lambda: rad.sweep(recipe, TASK, seeds=1).columns["objective"],
        "folder": lambda: rad.sweep(recipe, TASK, seeds=1, directory=tmp_path).columns["objective"],
    }[how]
    before = run()
    KNOB.value = 2.0  # It doubles the best scores, and so quadruples the objective.
    np.testing.assert_allclose(run(), 4 * before, rtol=1e-3)


def test_unchanged_code_is_not_compiled_again(traces):
    rad.fit(rad.shallow(loss, l2=1), DATA)
    traces.clear()
    rad.fit(rad.shallow(loss, l2=2), DATA)
    assert "_solve" not in [trace["fun_name"] for trace in traces]


@pytest.mark.slow
def test_a_module_that_reads_a_file(tmp_path):
    class Reading(nn.Module):
        @nn.compact
        def __call__(self, x):
            return float((tmp_path / "scale").read_text()) * nn.Dense(1)(x)

    recipe, scores = rad.deep(Reading(), steps=3, learning_rate=1e-9), []
    for scale in ("1", "5"):
        (tmp_path / "scale").write_text(scale)
        result = rad.sweep(recipe, TASK, seeds=1, directory=tmp_path / "runs", keep="scores")
        scores.append([*result.scores(0)[0], *rad.score(rad.fit(recipe, DATA), DATA.x)])
        if scale == "1":
            rad.fit(recipe, DATA, checkpoint=tmp_path / "state")
    np.testing.assert_allclose(scores[1], 5 * np.array(scores[0]), atol=1e-4)
    with pytest.raises(ValueError, match="code that has since changed"):
        rad.fit(recipe, DATA, checkpoint=tmp_path / "state")


def test_a_metric_and_an_estimator_that_read_a_file(tmp_path):
    path = str(tmp_path / "column")

    def column():
        return int(Path(path).read_text())

    class OneColumn(BaseEstimator):
        def fit(self, x, y):
            return self

        def decision_function(self, x):
            return x[:, column()]

    def by_row(scores, truth):
        return (np.full(180, column()) + 0 * scores).mean()

    x_test, truth = TASK(jax.random.key(0))[1:]
    for chosen in (0, 3):
        Path(path).write_text(str(chosen))
        found = rad.sweep(rad.baseline(OneColumn()), TASK, seeds=1, directory=tmp_path).columns
        assert found["auroc"].item() == pytest.approx(
            float(rad.metrics.auroc(x_test[:, chosen], truth))
        )
        for metric in (by_row, lambda *_: column()):
            options = {"directory": tmp_path, "metrics": {"m": metric}}
            assert rad.sweep(rad.shallow("square"), TASK, seeds=1, **options).columns["m"] == chosen


@pytest.mark.slow
def test_an_edit_to_rad_jax_itself_gives_new_results(tmp_path):
    shutil.copytree(Path(rad.__file__).parent, tmp_path / "rad_jax")
    script = """
import numpy as np, rad_jax as rad
task = rad.protocols.tabular(np.sin(np.arange(400.0) ** 2)[:, None], np.arange(400) % 4 == 0)
print(rad.sweep(rad.shallow("square"), task, seeds=1, directory="runs").columns["objective"])
"""

    def run():
        done = subprocess.run(
            [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, check=True
        )
        return done.stdout, len(list(tmp_path.glob("runs/chunks/*")))

    first, again = run(), run()
    source = tmp_path / "rad_jax/penalties.py"
    source.write_text(source.read_text("utf-8").replace("= 0.04", "= 4.0"), "utf-8")
    assert first == again
    assert run()[0] != first[0]


@pytest.mark.slow
@pytest.mark.parametrize("wrap", [jax.checkpoint, jax.jit])
def test_a_file_read_by_an_inner_function_gives_new_results(wrap, tmp_path):
    def reading(z):
        return jnp.logaddexp(0, float((tmp_path / "margin").read_text()) - z)

    recipe = rad.shallow(wrap(reading))
    for margin in (1.0, 5.0):
        (tmp_path / "margin").write_text(str(margin))
        result = rad.sweep(recipe, TASK, seeds=1, directory=tmp_path / "runs")
        plain = rad.shallow(lambda z, margin=margin: jnp.logaddexp(0, margin - z))
        expected = rad.sweep(plain, TASK, seeds=1).columns["objective"]
        assert result.columns["objective"] == pytest.approx(expected, rel=1e-4)
    (tmp_path / "margin").write_text("1")
    with pytest.raises(ValueError, match="code or data has changed"):
        result.model(0)


@pytest.mark.slow
def test_a_callbacks_hidden_input_changes_the_stamp(tmp_path):
    def scaled(x):
        return np.asarray(x) * np.float32((tmp_path / "scale").read_text())

    recipe, stamps = rad.deep(augment=lambda key, x: jax.pure_callback(scaled, x, x)), []
    for scale in "121":
        (tmp_path / "scale").write_text(scale)
        stamps.append(stamp(recipe))
    assert stamps[0] == stamps[2] != stamps[1]
