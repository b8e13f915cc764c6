import jax
import jax.numpy as jnp
import numpy as np
import pytest

from rad_jax.networks.pooled_conv import pooled_conv


def plainly(x, kernel):
    full = jax.lax.conv_general_dilated(
        x, kernel, (1, 1), "SAME", dimension_numbers=("HWCN", "HWIO", "HWCN")
    )
    down, across = x.shape[0] // 2, x.shape[1] // 2
    full = full[: 2 * down, : 2 * across]
    pooled = full.reshape(down, 2, across, 2, *full.shape[2:]).max((1, 3))
    return pooled, full.mean((0, 1, 3)), (full**2).mean((0, 1, 3))


@pytest.mark.parametrize("shape", [(8, 6, 1, 3), (5, 39, 2, 2)])
def test_values_and_gradients_match_a_convolution(shape, arrangement):
    rng = np.random.default_rng(0)
    x, kernel = (jnp.float32(rng.normal(size=s)) for s in (shape, (5, 5, shape[2], 3)))

    def both(function):
        outputs, pullback = jax.vjp(function, x, kernel / 5)
        return *outputs, *pullback(jax.tree.map(jnp.sin, outputs))

    for found, expected in zip(
        *(jax.jit(both, static_argnums=0)(f) for f in (pooled_conv, plainly)), strict=True
    ):
        np.testing.assert_allclose(found, expected, atol=1e-4)
