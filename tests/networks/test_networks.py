import jax
import jax.numpy as jnp
import numpy as np
import pytest

import rad_jax as rad
from tests.reference import as_data, three_groups

CIFAR_CONVOLUTIONS = 9 * (3 * 96 + 2 * 96**2 + 96 * 192 + 3 * 192**2) + 192**2 + 192 * 10


@pytest.mark.parametrize(
    ("name", "shape", "parameters"),
    [
        ("mnist_lenet", (28, 28), 25 * (8 + 8 * 4) + 4 * 49 * 32 + 32),
        ("fashion_mnist_lenet", (28, 28, 1), 25 * (16 + 16 * 32) + 32 * 49 * 128 + 128 * 64 + 64),
        ("mlp", (28, 28), 784 * 300 + 3 * 300**2 + 4 * 2 * 300 + 301),
        (
            "cifar10_all_convolutional",
            (32, 32, 3),
            CIFAR_CONVOLUTIONS + 2 * (3 * 96 + 5 * 192 + 10) + 641 * 1000 + 1001 * 1000 + 1001,
        ),
    ],
)
def test_the_papers_networks_have_its_sizes(name, shape, parameters):
    init = rad.networks.get(name).init_with_output
    output, variables = jax.eval_shape(init, jax.random.key(0), jnp.zeros((3, *shape)))
    assert output.shape == (3,)
    assert sum(leaf.size for leaf in jax.tree.leaves(variables["params"])) == parameters


def test_the_default_follows_the_shape():
    shapes = [(9,), (28, 28), (8, 8, 3), (3, 32, 32)]
    assert [bool(rad.networks.default(shape).channels) for shape in shapes] == [0, 1, 1, 0]


@pytest.mark.slow
def test_a_subclass_behaves_as_its_parent():
    class Mine(rad.networks.MLP):
        pass

    data = as_data([300 * x + 5000 for x in three_groups()])
    own, parent = (rad.deep(network((4,)), steps=9) for network in (Mine, rad.networks.MLP))
    np.testing.assert_array_equal(*(rad.score(rad.fit(r, data), data.x) for r in (own, parent)))
    assert own.solver.augmentation(own.model, (28, 28)) is not None
