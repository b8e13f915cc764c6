import jax
import jax.numpy as jnp
import numpy as np
import pytest

import rad_jax as rad
from tests.reference import LOSSES

Z = np.linspace(-6, 6, 1201)
each_loss = pytest.mark.parametrize("name", LOSSES)


def test_the_seven_names():
    assert tuple(LOSSES) == rad.losses.NAMES


@each_loss
def test_values_and_slopes(name):
    loss, f = getattr(rad.losses, name), LOSSES[name]
    np.testing.assert_allclose(loss(Z), f(Z), rtol=1e-5, atol=1e-6)
    z = Z + 0.003 if not loss.smooth else Z
    slopes = (f(z + 1e-7) - f(z - 1e-7)) / 2e-7
    np.testing.assert_allclose(jax.vmap(jax.grad(loss))(z), slopes, atol=1e-5)


@each_loss
def test_extreme_margins(name):
    z = np.array([-1e18, -1e4, -100, 100, 1e4, 1e18] + [-1e30, 1e30] * (name != "square"))
    values, slopes = jax.vmap(jax.value_and_grad(rad.losses.get(name)))(z)
    np.testing.assert_allclose(values, LOSSES[name](z), rtol=1e-5, atol=1e-30)
    assert np.isfinite(slopes).all()


@each_loss
def test_nan_stays_nan(name):
    assert np.isnan(rad.losses.get(name)(np.nan))


@each_loss
def test_traits(name):
    loss, f = rad.losses.get(name), LOSSES[name]
    bend = np.diff(f(Z), 2)
    assert loss.convex == (bend > -1e-12).all()
    assert loss.smooth == (abs(bend).max() < 1e-3)
    assert loss.linear_odd == np.allclose(f(Z) - f(-Z), -loss.b1 * Z)
    assert (f(-Z) - f(Z) >= -loss.b1 * abs(Z) - 1e-9).all()
    assert (f(-Z) >= loss.b2 * (loss.b3 - abs(Z)) - 1e-9).all()


@each_loss
@pytest.mark.parametrize("c", [0.5, 3.0])
def test_constants_on_an_interval(name, c):
    loss, z = rad.losses.get(name), np.linspace(-c, c, 20001)
    values = LOSSES[name](z)
    assert loss.largest(c) == pytest.approx(values.max(), abs=1e-5)
    assert loss.lipschitz(c) == pytest.approx(abs(np.diff(values) / np.diff(z)).max(), abs=1e-3)


@each_loss
@pytest.mark.parametrize("e", [0.5, 0.6, 0.9, 1.0])
def test_calibration(name, e):
    loss, f, z = rad.losses.get(name), LOSSES[name], np.linspace(-30, 30, 60001)
    conditional = e * f(z) + (1 - e) * f(-z)
    assert loss.least_risk(e) == pytest.approx(conditional.min(), abs=1e-5)
    wrong_side = conditional[z <= 0].min() - conditional.min()
    assert loss.psi(2 * e - 1) == pytest.approx(wrong_side, abs=1e-5)


def test_unsigned_margins_do_not_wrap():
    assert rad.losses.hinge(np.array([0, 3], np.uint8)).tolist() == [1, 0]


def test_unknown_name_lists_the_choices():
    with pytest.raises(ValueError, match=r"'huber'.*modified_huber"):
        rad.losses.get("huber")


def test_a_loss_that_reduces_is_refused():
    with pytest.raises(ValueError, match="elementwise"):
        rad.losses.get(lambda z: jnp.mean(z**2))(Z)
