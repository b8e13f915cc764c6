"""Deep rAD with the settings that its authors released (LeThiKhanhHien/rAD on GitHub)."""

import flax.linen as nn

from rad_jax import losses
from rad_jax.augment import Crop
from rad_jax.recipes.builders import deep
from rad_jax.recipes.recipe import Recipe

_SHARED: dict[str, object] = {
    "a": 0.1,
    "learning_rate": 1e-4,
    "schedule": "step",
    "weight_decay": 5e-4,
    "epochs": 200,
    "batch_size": 500,
    "augment": None,
    "average": False,
}
_BY_SET: dict[str, dict[str, object]] = {
    "mnist": {"model": "mlp"},
    "fashion_mnist": {"model": "fashion_mnist_lenet"},
    "cifar10": {"model": "cifar10_all_convolutional", "augment": Crop(4)},
}
_BY_SET_AND_LOSS: dict[tuple[str, str], dict[str, object]] = {
    ("mnist", "square"): {"batch_size": 1000},
    ("mnist", "sigmoid"): {"batch_size": "all", "model": "mnist_lenet"},
    ("mnist", "logistic"): {"batch_size": 3000},
    ("mnist", "modified_huber"): {"batch_size": 3000},
    ("fashion_mnist", "logistic"): {"batch_size": 3000},
    # They check once an epoch, which is two such batches.
    ("fashion_mnist", "modified_huber"): {"batch_size": 3000, "patience": 10, "check_every": 2},
    ("cifar10", "sigmoid"): {"batch_size": 1000, "learning_rate": 1e-5},
    ("cifar10", "logistic"): {"batch_size": 1000, "learning_rate": 1e-5, "weight_decay": 1e-4},
    ("cifar10", "modified_huber"): {"batch_size": 2000},
}
_SET_OF_NETWORK = {
    "mlp": "mnist",
    "mnist_lenet": "mnist",
    "fashion_mnist_lenet": "fashion_mnist",
    "cifar10_all_convolutional": "cifar10",
}


def paper_recipe(model: str | nn.Module | None, **changes: object) -> Recipe:
    """Deep rAD as its authors train it, with any of `deep`'s arguments changed.

    That is R1 with a = 0.1 and a prior of 0.2, and Adam at 1e-4 for 50 epochs and a tenth of that
    for 150 more, on plain shuffled batches, with a weight decay of 5e-4 and crops for CIFAR-10.
    The authors vary the batch size and a few other settings by data set and loss, so give the loss
    here, not in a grid. docs/deep.md has their table, and what still differs.

    Args:
        model: "mnist", "fashion_mnist" or "cifar10", for the authors' network and settings on that
            set; a name in `rad.networks.PAPER`, for that network with its set's settings; or any
            module, which gets batches of 500.
        changes: Arguments of `deep`, which override the authors'.

    Returns:
        The recipe.

    >>> recipe = paper_recipe("cifar10", loss="sigmoid")
    >>> recipe.settings["batch_size"], recipe.settings["learning_rate"]
    (1000, 1e-05)
    """
    name = model if isinstance(model, str) else ""
    data_set, loss = _SET_OF_NETWORK.get(name, name), changes.get("loss") or "logistic"
    loss_name = loss.name if isinstance(loss, losses.Loss) else str(loss)
    given = _SHARED | _BY_SET.get(data_set, {}) | _BY_SET_AND_LOSS.get((data_set, loss_name), {})
    if name not in _BY_SET:
        given["model"] = model
    if "steps" in changes:
        given["epochs"] = None
    if "patience" in changes:
        given["check_every"] = None
    return deep(**given | changes)  # type: ignore[arg-type]
