"""Users' own modules, as they are commonly written."""

import flax.linen as nn
import jax
import numpy as np
import pytest

import rad_jax as rad
from rad_jax.runtime.devices import float64
from tests.reference import as_data, three_groups

GROUPS = [3 * x + 5 for x in three_groups(shift=3)]
DATA, POOL, TRUTH = as_data(GROUPS), GROUPS[2], np.arange(160) < 16


def layers(x, evaluating):
    x = nn.BatchNorm(use_running_average=evaluating)(nn.Dense(16, use_bias=False)(x))
    return nn.Dense(1)(nn.Dropout(0.2)(nn.relu(x), deterministic=evaluating))


class TrainArgument(nn.Module):
    @nn.compact
    def __call__(self, x, *, training):
        return layers(x, not training)


class DeterministicField(nn.Module):
    unhashable: list
    deterministic: bool = True

    @nn.compact
    def __call__(self, x):
        return layers(x, self.deterministic)


class AlwaysTraining(nn.Module):
    @nn.compact
    def __call__(self, x):
        return layers(x, False)


def nnx_module():
    try:
        from flax import nnx
    except (AttributeError, ImportError, TypeError) as error:
        pytest.skip(f"flax.nnx doesn't import with this JAX: {error}")
    rngs = nnx.Rngs(0)
    return nnx.Sequential(
        nnx.Linear(5, 16, use_bias=False, rngs=rngs),
        nnx.BatchNorm(16, rngs=rngs),
        nnx.relu,
        nnx.Dropout(0.2, rngs=rngs),
        nnx.Linear(16, 1, rngs=rngs),
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    "make", [TrainArgument, lambda: DeterministicField([1]), AlwaysTraining, nnx_module]
)
def test_batch_norm_and_dropout_train_and_then_hold_still(make):
    fitted = rad.fit(rad.deep(make(), steps=80, learning_rate=0.01), DATA)
    scores = rad.score(fitted, POOL)
    assert rad.metrics.auroc(scores, TRUTH) > 0.95
    assert np.mean((scores > 0) == TRUTH) > 0.9  # Stale batch statistics would shift the scores.
    for rows in (POOL[:1], np.resize(POOL, (513, 5)), np.stack([POOL[0], np.full(5, 1e20)])):
        assert rad.score(fitted, rows)[0] == pytest.approx(float(scores[0]), abs=1e-4)


@pytest.mark.slow
def test_batch_statistics_are_measured_again_whatever_the_momentum():
    fitted = rad.fit(rad.deep(AlwaysTraining(), steps=5, batch_size=198), DATA)
    hidden = DATA.x @ fitted.params.params["Dense_0"]["kernel"]
    found = fitted.params.state["batch_stats"]["BatchNorm_0"]
    np.testing.assert_allclose(
        [found["mean"], found["var"]], [hidden.mean(0), hidden.var(0)], rtol=1e-3, atol=1e-3
    )


@pytest.mark.slow
def test_an_nnx_module_is_left_alone_and_its_dropout_follows_the_key():
    module = nnx_module()
    before = np.array(module.layers[0].kernel[...])
    recipe = rad.deep(module, steps=3, batch_size=198, learning_rate=1e-9)
    first, second = (rad.fit(recipe, DATA, jax.random.key(i)).history["risk"] for i in (0, 1))
    assert len(set(np.round([*first, *second], 5))) == 6
    np.testing.assert_array_equal(module.layers[0].kernel[...], before)


def test_something_else_is_refused():
    with pytest.raises(TypeError, match="instance of a Flax module"):
        rad.deep(rad.networks.MLP)


@pytest.mark.slow
def test_scoring_memory_does_not_grow_with_the_rows():
    fitted = rad.fit(rad.deep(rad.networks.MLP((64,)), steps=1), DATA)
    x = np.resize(POOL, (400_001, 5)).astype(np.float32)
    np.testing.assert_allclose(
        rad.score(fitted, x), np.resize(rad.score(fitted, POOL), len(x)), atol=1e-4
    )
    programs = [jax.jit(rad.score).lower(fitted, x[:n]).as_text() for n in (26_000, 390_000)]
    assert all("26000x64" in program and "390000x64" not in program for program in programs)


class FrozenThenLive(nn.Module):
    @nn.compact
    def __call__(self, x, train):
        x = nn.BatchNorm(use_running_average=True)(nn.Dense(8)(x))
        self.sow("activations", "hidden", x)
        attention = nn.MultiHeadDotProductAttention(2, dropout_rate=0.1, deterministic=False)
        return layers(x + attention(x.reshape(-1, 2, 4)).reshape(-1, 8), not train)


@pytest.mark.slow
@pytest.mark.parametrize(
    "module",
    [
        FrozenThenLive(),
        nn.Sequential([nn.Dense(8), nn.BatchNorm(), nn.relu, nn.Dropout(0.1), nn.Dense(1)]),
    ],
    ids=["frozen norm, sow and attention", "layers with no mode"],
)
def test_less_usual_modules_in_float64(module):
    with float64(True):
        fitted = rad.fit(rad.deep(module, steps=80, learning_rate=0.01), DATA)
        assert np.mean((rad.score(fitted, POOL) > 0) == TRUTH) > 0.9


def test_an_nnx_module_that_trains_when_scoring_is_refused():
    module = nnx_module()
    norm = module.layers[1]

    class Stubborn(type(module)):
        def __call__(self, x):
            return self.layers[1](self.layers[0](x), use_running_average=False)[:, 0]

    with pytest.raises(ValueError, match="changes its state after eval"):
        rad.score(rad.fit(rad.deep(Stubborn(module.layers[0], norm), steps=1), DATA), POOL)


@pytest.mark.slow
def test_a_list_that_is_changed_later_gives_a_new_network():
    widths = [4]
    first = rad.fit(rad.deep(rad.networks.MLP(widths), steps=1), DATA)
    widths.append(4)
    second = rad.fit(rad.deep(rad.networks.MLP(widths), steps=1), DATA)
    assert [len(fitted.params.params) for fitted in (first, second)] == [2, 3]


def test_timestamps_are_refused_by_a_network_that_gets_them_raw():
    with pytest.raises(ValueError, match="Subtract each column's mean"):
        rad.fit(rad.deep(nn.Dense(1)), as_data([1.7e9 + 1e6 * x for x in GROUPS]))
