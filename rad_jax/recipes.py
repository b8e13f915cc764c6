"""Recipes: what to fit and how, as a pytree whose numbers can be swept."""

from typing import Any

import optax

from rad_jax import losses, settings
from rad_jax.augment import Crop
from rad_jax.models.linear import Linear
from rad_jax.models.network import Network
from rad_jax.objectives import Risk, UnbiasedRisk
from rad_jax.penalties import L2, WeightDecay
from rad_jax.solvers.exact import Exact
from rad_jax.solvers.gradient import Gradient


@settings.part
class Recipe:
    """An objective, a model, a penalty and a solver. Build one with `shallow` or `deep`."""

    objective: Any
    model: Any
    penalty: Any
    solver: Any

    @property
    def settings(self) -> dict[str, Any]:
        """Everything that `replace` and a sweep's grid can change, by name."""
        parts = vars(self).values()
        return {name: value for part in parts for name, value in settings.current(part).items()}

    def replace(self, **changes: Any) -> "Recipe":
        """A copy with these settings changed, and checked."""
        settings.refuse_unknown("setting", changes, self.settings)
        return Recipe(*(settings.update(part, changes) for part in vars(self).values()))

    def checked(self) -> "Recipe":
        """This recipe with every setting checked, as JAX's tree functions can change them."""
        return self.replace(**self.settings)

    def __repr__(self) -> str:
        shown = ", ".join(
            f"{name}={getattr(value, '__name__', None) or repr(value)}"
            for name, value in self.settings.items()
        )
        return f"Recipe({shown})"


def shallow(
    loss: str | losses.Elementwise = "modified_huber",
    *,
    a: Any = None,
    anomaly_prior: Any = 0.2,
    l2: Any = None,
    tolerance: Any = 1e-4,
    max_steps: Any = 2000,
) -> Recipe:
    """Shallow rAD: minimise R2 + l2 ‖w‖² over score = <w, x> + b.

    Args:
        loss: A name in `rad.losses.NAMES`, or any elementwise function of margins.
        a: How much of the normal class's risk is estimated from the pool, in [0, 1]. By default
            0.5, or 1 with no checked normals, or 0 with no pool.
        anomaly_prior: The assumed share of anomalies in the pool, in (0, 1).
        l2: The penalty's weight. The default acts on standardised features, so their units don't
            matter, and grows with their number.
        tolerance: The bound on the preconditioned gradient, and on what rounding a loss's kinks
            may add to the objective.
        max_steps: When the solver gives up.

    >>> shallow("hinge", a=0.3).replace(l2=1)
    Recipe(loss=hinge, a=0.3, anomaly_prior=0.2, l2=1.0, tolerance=0.0001, max_steps=2000)
    """
    objective = UnbiasedRisk(losses.Choice.parse("loss", loss), a, anomaly_prior)
    return Recipe(objective, Linear(), L2(l2), Exact(tolerance, max_steps)).checked()


def deep(
    model: Any = None,
    loss: str | losses.Elementwise = "logistic",
    *,
    risk: Any = "nonnegative",
    a: Any = None,
    anomaly_prior: Any = 0.2,
    optimizer: Any = optax.adam,
    learning_rate: Any = None,
    schedule: Any = None,
    weight_decay: Any = 1e-4,
    steps: int | None = None,
    epochs: float | None = None,
    batch_size: int | tuple[int, int, int] = (32, 32, 64),
    augment: Any = "auto",
    average: bool = True,
    patience: Any = None,
    check_every: int | None = None,
    start: Any = None,
) -> Recipe:
    """Deep rAD: minimise a risk over a network's scores, by mini-batch descent.

    Args:
        model: A Flax module (linen or NNX) with one output a row, or a name in
            `rad.networks.PAPER`. By default, `rad.networks.default` picks by the rows' shape.
        loss: A name in `rad.losses.NAMES`, or any elementwise function of margins.
        risk: "nonnegative" is R1, which clips its bracket at zero, and "unbiased" is R2.
            "absolute" is R1 with the bracket's absolute value. "corrective" is R1 with nnPU's
            step: on a batch whose bracket is negative, it only pushes that back up.
        a: As in `shallow`, but usually 0.1 for R1.
        anomaly_prior: The assumed share of anomalies in the pool, in (0, 1).
        optimizer: A function from a rate to an optimizer, such as `optax.adam`. A finished
            optimizer, such as `optax.adam(1e-3)`, is used as it is.
        learning_rate: The peak rate, by default 0.003. An Optax schedule also works.
        schedule: What multiplies the rate: "cosine" (the default, with a short warm-up),
            "constant", "step" (a tenth after the first quarter), or a function of the step.
        weight_decay: This times each parameter is added to its gradient.
        steps: How many batches to train on, by default 400.
        epochs: In place of `steps`, how many times the number of training rows to train on.
        batch_size: The counts of checked normals, checked anomalies and unlabeled rows in every
            batch; or one number, for plain shuffled epochs.
        augment: A function (key, rows) -> rows, such as `rad.augment.Crop`, or None. "auto" shifts
            images by up to a pixel, and leaves other rows alone.
        average: Return a mean of the weights over training, with batch statistics measured
            again, in place of the last weights.
        patience: Stop after this many validation checks without improvement, and return the best
            model. See `fit`'s `validation`.
        check_every: The steps between checks, by default a twentieth of all.
        start: A deep fit, or a linen module's variables, to continue from with a new optimizer.
    """
    if callable(learning_rate):
        if schedule is not None:
            raise ValueError(
                "learning_rate is a schedule already. Make it a number, or drop schedule."
            )
        learning_rate, schedule = 1.0, learning_rate
    if model is None and hasattr(start, "recipe"):
        model = getattr(start.recipe.model, "model", None)
    solver = Gradient(
        optimizer,
        learning_rate,
        schedule,
        steps,
        epochs,
        batch_size,
        augment,
        average,
        patience,
        check_every,
    )
    objective = Risk(losses.Choice.parse("loss", loss), a, anomaly_prior, risk)
    return Recipe(objective, Network(model, start), WeightDecay(weight_decay), solver).checked()


def paper_recipe(model: Any, **changes: Any) -> Recipe:
    """Deep rAD as the paper trains it, with any of `deep`'s arguments changed.

    That is R1 with a = 0.1 and a prior of 0.2, and Adam at 1e-4 for 50 epochs and 1e-5 for 150
    more, on plain shuffled batches of 500, with a weight decay of 5e-4 and crops for CIFAR-10.

    >>> paper_recipe("mnist_lenet", loss="sigmoid").settings["epochs"]
    200.0
    """
    published: dict[str, Any] = {
        "a": 0.1,
        "learning_rate": 1e-4,
        "schedule": "step",
        "weight_decay": 5e-4,
        "epochs": None if "steps" in changes else 200,
        "batch_size": 500,
        "augment": Crop(4) if model == "cifar10_all_convolutional" else None,
        "average": False,
    }
    return deep(model, **published | changes)
