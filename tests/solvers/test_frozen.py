import flax.linen as nn
import jax
import numpy as np
import optax
import pytest

import rad_jax as rad
from tests.reference import as_data, three_groups

DATA = as_data(three_groups())


class Body(nn.Module):
    @nn.compact
    def __call__(self, x):
        x = jax.lax.stop_gradient(nn.relu(nn.Dense(4, name="frozen")(x)))
        dead = nn.relu(nn.Dense(1, bias_init=nn.initializers.constant(-99), name="dead")(x))
        return nn.Dense(1, name="head")(x) + dead


@pytest.mark.parametrize(
    ("module", "optimizer"),
    [
        (Body(), optax.adam),
        pytest.param(Body(), optax.adamw(0.1, weight_decay=0.5), marks=pytest.mark.slow),
        pytest.param(nn.remat(Body)(), optax.lion, marks=pytest.mark.slow),
        pytest.param(nn.jit(Body)(), optax.sgd, marks=pytest.mark.slow),
    ],
    ids=["adam", "adamw", "remat", "jit"],
)
def test_only_what_no_gradient_reaches_stays_as_it_is(module, optimizer):
    start = module.init(jax.random.key(0), DATA.x)
    recipe = rad.deep(module, start=start, steps=20, weight_decay=0.1, optimizer=optimizer)
    found = rad.fit(recipe, DATA).params.params
    is_same = {
        k: np.array_equal(found[k]["kernel"], v["kernel"]) for k, v in start["params"].items()
    }
    assert is_same == {"frozen": True, "dead": False, "head": False}
