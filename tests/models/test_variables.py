"""Models as two functions, frozen parameters, and starting from part of another model."""

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import rad_jax as rad
from tests.reference import as_data, table, three_groups

KEY, DATA = jax.random.key(0), as_data(three_groups())


def init(key, x):
    return {"body": jax.random.normal(key, (x.shape[1], 4)) / 3, "head": [jnp.ones(4), 0.0]}


def apply(params, x):
    return jnp.tanh(x @ params["body"]) @ params["head"][0] + params["head"][1]


class Net(nn.Module):
    top: int = 3

    @nn.compact
    def __call__(self, x, train):
        x = nn.BatchNorm(not train, name="norm")(nn.Dense(4, name="body")(x))
        return nn.Dense(1, name="head")(nn.relu(nn.Dense(self.top, name="top")(x)))


def test_a_pair_of_functions_takes_the_steps_of_a_loop_written_by_hand(tmp_path):
    recipe = rad.deep(
        (init, apply),
        optimizer=optax.sgd(0.1),
        steps=3,
        batch_size="all",
        average=False,
        weight_decay=0,
    )
    params = init(KEY, DATA.x)
    fitted = rad.fit(recipe.replace(start=params), DATA)
    for _ in range(3):
        slope = jax.grad(lambda p: rad.nonnegative_risk(apply(p, DATA.x), DATA.groups))(params)
        params = jax.tree.map(lambda p, g: p - 0.1 * g, params, slope)
    chex.assert_trees_all_close(fitted.params.params, params, atol=1e-5)
    rad.save(fitted, tmp_path / "model")
    loaded = rad.load(tmp_path / "model", model=(init, apply), optimizer=optax.sgd(0.1))
    np.testing.assert_allclose(rad.score(loaded, DATA.x), apply(params, DATA.x), atol=1e-5)
    assert rad.fit(loaded.recipe, DATA).objective == pytest.approx(float(fitted.objective))


@pytest.mark.slow
def test_a_pair_in_a_grid_and_one_that_takes_a_key():
    def noisy(params, x, key):
        return apply(params, x if key is None else x + jax.random.normal(key, x.shape))

    task, recipe = rad.protocols.tabular(*table()), rad.deep(steps=3)
    result = rad.sweep(recipe, task, {"model": [(init, apply), (init, noisy)]}, seeds=1)
    assert result.to_pandas().model.tolist() == ["apply", "noisy"]
    assert result.to_pandas().objective.nunique() == 2
    with pytest.raises(ValueError, match="could be one value or several"):
        rad.sweep(recipe, task, {"model": (init, apply)})


@pytest.mark.parametrize(
    "settings",
    [
        {},
        *(
            pytest.param(s, marks=pytest.mark.slow)
            for s in ({"optimizer": optax.adamw(0.1, weight_decay=0.5)}, {"patience": 2})
        ),
    ],
)
def test_frozen_parameters_come_back_bit_for_bit(settings):
    start = Net().init(KEY, DATA.x, False)
    recipe = rad.deep(
        Net(),
        start=start,
        trainable=lambda path: "head" in path,
        steps=20,
        weight_decay=0.1,
        **settings,
    )
    found = rad.fit(recipe, DATA).params.params
    for layer in ("body", "norm", "top"):
        chex.assert_trees_all_equal(found[layer], start["params"][layer])
    assert (found["head"]["kernel"] != start["params"]["head"]["kernel"]).all()


@pytest.mark.slow
def test_part_of_a_fit_starts_another_model(tmp_path):
    first = rad.fit(rad.deep(Net(), steps=5), DATA)
    body = first.params.params["body"]
    for start in (
        first.only(lambda path: {"body", "norm"} & set(path)),
        {"params": {"body": body}},
        {"body": body},
    ):
        recipe = rad.deep(Net(7), start=start, trainable=lambda path: "body" not in path, steps=5)
        second = rad.fit(recipe, DATA)
        chex.assert_trees_all_equal(second.params.params["body"], body)
        chex.assert_shape(second.params.params["top"]["kernel"], (4, 7))
    rad.save(second, tmp_path / "model")
    loaded = rad.load(tmp_path / "model", model=Net(7), trainable=recipe.settings["trainable"])
    assert rad.fit(loaded.recipe, DATA).objective == second.objective
    with pytest.raises(ValueError, match=r"\('top', 'bias'\) has shape \(3,\).*shape \(7,\)"):
        rad.fit(rad.deep(Net(7), start=first.only(lambda path: "top" in path)), DATA)


@pytest.mark.slow
def test_part_of_a_fit_brings_its_input_scaling():
    first = rad.fit(rad.deep(rad.networks.MLP((4,)), steps=2), DATA)
    start, moved = first.only(lambda path: "Dense_0" in path), rad.Data(DATA.x + 5, DATA.groups)
    second = rad.fit(rad.deep(rad.networks.MLP((4, 2)), start=start, steps=2), moved)
    chex.assert_trees_all_equal(second.features, first.features)


@pytest.mark.slow
def test_an_nnx_module_has_the_same_paths():
    nnx = pytest.importorskip("flax.nnx", exc_type=Exception)

    class Two(nnx.Module):
        def __init__(self, rngs):
            self.body, self.head = nnx.Linear(5, 4, rngs=rngs), nnx.Linear(4, 1, rngs=rngs)

        def __call__(self, x):
            return self.head(nnx.relu(self.body(x)))

    kernel = np.full((5, 4), 0.25, np.float32)
    recipe = rad.deep(
        Two(nnx.Rngs(0)),
        start={"body": {"kernel": kernel}},
        trainable=lambda path: path != ("body", "kernel"),
        steps=5,
    )
    body = rad.fit(recipe, DATA).params.params["body"]
    np.testing.assert_array_equal(body["kernel"][...], kernel)
    assert np.any(body["bias"][...] != 0)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"trainable": lambda path: "haed" in path}, r"picks none.*\('head', '0'\)"),
        ({"start": {"bdoy": np.ones((5, 4))}}, r"\('bdoy',\).*no such array"),
        ({"trainable": "head"}, "function of a parameter's path"),
        ({"start": "weights.npz"}, "must be a deep fit"),
    ],
)
def test_slips_are_named(settings, message):
    with pytest.raises((ValueError, TypeError), match=message):
        rad.fit(rad.deep((init, apply), steps=1, **settings), DATA)


@pytest.mark.slow
def test_some_bare_variables_leave_a_built_in_network_its_standardising():
    data, network = rad.Data(300 * DATA.x + 5000, DATA.groups), rad.networks.MLP((4,))
    fresh = rad.fit(rad.deep(network, steps=2), data)
    started = rad.fit(rad.deep(network, start={"Dense_1": {"bias": np.array([1])}}, steps=2), data)
    chex.assert_trees_all_equal(started.features, fresh.features)


@pytest.mark.slow
def test_a_linen_modules_two_functions_start_from_their_own_parameters():
    pair = (layer := nn.Dense(1)).init, layer.apply
    params = rad.fit(rad.deep(pair, steps=2), DATA).params.params
    recipe = rad.deep(pair, start=params, trainable=lambda path: "bias" in path, steps=2)
    found = rad.fit(recipe, DATA).params.params
    chex.assert_trees_all_equal(found["params"]["kernel"], params["params"]["kernel"])
