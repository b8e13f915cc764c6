import re

import flax.linen as nn
import jax
import numpy as np
import pytest

from rad_jax.solvers.gradient import convolutions


class Mixed(nn.Module):
    @nn.compact
    def __call__(self, x):
        x = nn.relu(nn.Conv(4, (3, 3), strides=2)(x))
        x = nn.remat(nn.Conv)(4, (3, 2), feature_group_count=2, kernel_dilation=2)(x)
        x = nn.jit(nn.ConvTranspose)(2, (2, 2), strides=(2, 2))(x)
        return nn.Conv(1, (3,))(x.reshape(len(x), -1, 2))


@pytest.mark.slow
def test_the_rewrite_keeps_gradients_and_leaves_only_fast_convolutions(monkeypatch):
    monkeypatch.setattr(convolutions, "on_cpu", lambda: True)
    x = np.random.default_rng(0).normal(size=(3, 7, 6, 2)).astype(np.float32)
    weights = jax.vmap(lambda key: Mixed().init(key, x))(jax.random.split(jax.random.key(0), 5))
    gradient = jax.grad(lambda w: (Mixed().apply(w, x) ** 2).mean())
    fast = jax.jit(jax.vmap(lambda w: convolutions.fast_on_cpu(lambda: gradient(w))))

    expected = jax.jit(jax.vmap(gradient))(weights)
    for found, wanted in zip(*map(jax.tree.leaves, (fast(weights), expected)), strict=True):
        assert np.asarray(found) == pytest.approx(np.asarray(wanted), abs=1e-5)
    program = fast.lower(weights).as_text()
    layouts = set(re.findall(r"convolution.*dim_numbers = (\[.*?\]x\[.*?\]->\[.*?\])", program))
    assert layouts == {"[b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f]", "[b, 0, f]x[0, i, o]->[b, 0, f]"}
    assert set(re.findall(r"feature_group_count = (\d+)", program)) == {"1", "2"}
