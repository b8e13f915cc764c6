import jax
import numpy as np
import pytest

import rad_jax as rad
from tests.reference import as_data, three_groups

LOSSES = "square", "sigmoid", "logistic", "modified_huber"


@pytest.mark.parametrize(
    ("name", "batches", "rates", "decays"),
    [
        ("mnist", [1000, "all", 3000, 3000], [1e-4] * 4, [5e-4] * 4),
        ("fashion_mnist_lenet", [500, 500, 3000, 3000], [1e-4] * 4, [5e-4] * 4),
        ("cifar10", [500, 1000, 1000, 2000], [1e-4, 1e-5, 1e-5, 1e-4], [5e-4, 5e-4, 1e-4, 5e-4]),
    ],
)
def test_the_authors_table(name, batches, rates, decays):
    found = [rad.paper_recipe(name, loss=loss).settings for loss in LOSSES]
    for key, expected in {
        "batch_size": batches,
        "learning_rate": rates,
        "weight_decay": decays,
    }.items():
        assert [settings[key] for settings in found] == expected
    stops_early = [settings["patience"] is not None for settings in found]
    assert stops_early == [False, False, False, name.startswith("fashion")]


def test_a_set_picks_the_network_and_the_users_choices_win():
    def network(*args, **changes):
        return rad.paper_recipe(*args, **changes).settings["model"].module

    assert network("mnist") is network("mlp", loss="sigmoid") is rad.networks.get("mlp")
    assert network("mnist", loss=rad.losses.sigmoid) is rad.networks.get("mnist_lenet")
    changed = rad.paper_recipe("fashion_mnist", loss="modified_huber", patience=None, batch_size=9)
    assert (changed.settings["patience"], changed.settings["batch_size"]) == (None, 9)


def test_weights_start_as_pytorchs_and_pixels_are_standardised():
    network, x = (
        rad.networks.get("mlp").clone(widths=(300,)),
        np.random.default_rng(0).random((5, 400)),
    )
    variables = network.init(jax.random.key(0), x)
    kernel = np.asarray(variables["params"]["Dense_0"]["kernel"])
    np.testing.assert_allclose(
        [kernel.min(), kernel.max(), kernel.std()], [-0.05, 0.05, 0.05 / 3**0.5], rtol=0.01
    )
    plain = network.clone(pixel_moments=None).apply(variables, (x - 0.1307) / 0.3081)
    np.testing.assert_allclose(network.apply(variables, x), plain, atol=1e-2)


def test_a_batch_of_all_rows_has_the_whole_datas_risk():
    data, network = as_data(three_groups()), rad.networks.MLP((), standardize=False)
    start = network.init(jax.random.key(0), data.x)
    fitted = rad.fit(rad.paper_recipe(network, batch_size="all", epochs=3, start=start), data)
    expected = float(rad.nonnegative_risk(network.apply(start, data.x), data.groups))
    assert (fitted.steps, fitted.history["risk"][0]) == (3, pytest.approx(expected, rel=1e-2))
