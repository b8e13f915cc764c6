"""Recipes: what to fit and how, as a pytree whose numbers can be swept."""

from collections.abc import Mapping
from dataclasses import field
from typing import Any

import optax

from rad_jax import losses
from rad_jax.core import settings
from rad_jax.io.fingerprints import Digester
from rad_jax.models.linear import Linear
from rad_jax.models.network import Network
from rad_jax.objectives.configured import Objective
from rad_jax.penalties import ElasticNet, WeightDecay
from rad_jax.solvers.external.estimators import Estimator, External
from rad_jax.solvers.gradient.descent import Gradient
from rad_jax.solvers.linear.exact import Exact


@settings.part
class Recipe:
    """An objective, a model, a penalty and a solver. See `shallow`, `deep` and `baseline`."""

    objective: Any
    model: Any
    penalty: Any
    solver: Any
    _stamp: str | None = field(default=None, metadata={"static": True})
    """What the user's own parts did when a fit began. See `behaviours.stamped`."""

    @property
    def parts(self) -> tuple[object, object, object, object]:
        """The objective, the model, the penalty and the solver."""
        return self.objective, self.model, self.penalty, self.solver

    @property
    def settings(self) -> dict[str, Any]:
        """Everything that `replace` and a sweep's grid can change, by name."""
        return settings.current(*self.parts)

    @property
    def columns(self) -> Any:
        """The columns that the fit it continues from was made on, if any."""
        return getattr(getattr(self.model, "start", None), "columns", None)

    def replace(self, **changes: Any) -> "Recipe":
        """A copy with these settings changed, and checked."""
        parts = self.parts
        settings.refuse_unknown("setting", changes, settings.names(*map(type, parts)))
        objective, *others = (settings.changed(part, changes) for part in parts)
        if isinstance(objective, Objective):
            objective = objective.with_default_loss()
        # A part that depends on the objective adapts to it, or refuses it.
        paired = [p.paired_with(objective) if hasattr(p, "paired_with") else p for p in others]
        return Recipe(*map(settings.checked, (objective, *paired), parts))

    def checked(self) -> "Recipe":
        """This recipe with every setting checked, as JAX's tree functions can change them."""
        return self.replace(**self.settings)

    def __repr__(self) -> str:
        given = {name: value for name, value in self.settings.items() if value is not None}
        shown = ", ".join(
            f"{k}={getattr(v, '__name__', None) or repr(v)}" for k, v in given.items()
        )
        return f"Recipe({shown})"


def arguments(recipe: Recipe) -> dict[str, Any]:
    """A single recipe's settings, with its loss as users give it."""
    given = recipe.settings
    if "loss" in given:
        given["loss"] = given["loss"].chosen
    return given


def fingerprint(given: Mapping[str, object], digester: Digester) -> str:
    """Text that is equal, in any process, for the `arguments` of recipes that fit one model."""
    if isinstance(loss := given.get("loss"), losses.Loss) and losses.BY_NAME.get(loss.name) is loss:
        given = {**given, "loss": loss.name}
    # Leaving out unset settings lets a later release add some.
    return ",".join([f"{k}={digester(given[k])}" for k in sorted(given) if given[k] is not None])


def shallow(
    loss: str | losses.Elementwise = "modified_huber",
    *,
    risk: Any = "unbiased",
    a: Any = None,
    anomaly_prior: Any = 0.2,
    l2: Any = None,
    l1: Any = None,
    intercept: str = "free",
    features: str | None = None,
    width: Any = None,
    approximation: str | None = None,
    components: int | None = None,
    degree: int | None = None,
    tolerance: Any = 1e-4,
    max_steps: Any = 5000,
    wild_rows: str | None = None,
) -> Recipe:
    """Shallow rAD: minimise a risk + l2 ‖w‖² + l1 ‖w‖₁ over score = <w, φ(x)> + b.

    Args:
        loss: A name in `rad.losses.NAMES`, or any elementwise function of margins.
        risk: "unbiased" (R2) or "nonnegative" (R1); or the rivals "supervised", "upu" and "nnpu".
        a: How much of the normal class's risk is estimated from the pool, in [0, 1]. By default
            0.5 for R2 and 0.1 for R1, or 1 with no checked normals, or 0 with no pool.
        anomaly_prior: The assumed share of anomalies in the pool, in (0, 1).
        l2, l1: The penalties' weights, or "nonnegative" for one that keeps the objective from going
            below zero. With both unset, l2 adapts to the features' scale and number.
        intercept: "free", "penalized" like a weight, or "none".
        features: None for φ(x) = x, or the kernel "rbf", "laplacian", "polynomial" or "sigmoid".
        width: The kernel's length scale. By default, one is set for standardised features.
        approximation: "nystrom" (the default) or "random" features.
        components: How many features: by default 256 for "nystrom" and 1024 for "random".
        degree: The polynomial's, by default 3.
        tolerance: The bound on the preconditioned gradient, and on what rounding a loss's kinks
            may add to the objective.
        max_steps: When the solver gives up.
        wild_rows: By default, rows with a value far apart from all the rest of its column, such as
            -999999, are left out unless they are checked anomalies. "keep" fits to every row.

    >>> shallow("hinge", a=0.3).replace(l2=1).settings["l2"]
    1.0
    """
    objective = Objective(losses.Choice.parse("loss", loss), a, anomaly_prior, risk, None)
    model = Linear(intercept, features, width, approximation, components, degree)
    solver = Exact(tolerance, max_steps, wild_rows)
    return Recipe(objective, model, ElasticNet(l2, l1), solver).checked()


def deep(
    model: Any = None,
    loss: str | losses.Elementwise | None = None,
    *,
    risk: Any = "nonnegative",
    a: Any = None,
    anomaly_prior: Any = 0.2,
    eta: Any = None,
    optimizer: Any = optax.adam,
    learning_rate: Any = None,
    schedule: Any = None,
    weight_decay: Any = 1e-4,
    steps: int | None = None,
    epochs: float | None = None,
    batch_size: int | tuple[int, int, int] | str = (32, 32, 64),
    augment: Any = "auto",
    average: bool = True,
    patience: Any = None,
    check_every: int | None = None,
    start: Any = None,
    wild_rows: str | None = None,
) -> Recipe:
    """Deep rAD: minimise a risk over a network's scores, by mini-batch descent.

    Args:
        model: A Flax module (linen or NNX) with one output a row, or a name in
            `rad.networks.PAPER`. By default, `rad.networks.default` picks by the rows' shape.
        loss: A name in `rad.losses.NAMES`, or any elementwise function of margins. By default
            "logistic", or for nnPU "sigmoid".
        risk: "nonnegative" is R1, which clips its bracket at zero, and "unbiased" is R2.
            "absolute" is R1 with the bracket's absolute value. "corrective" is R1 with nnPU's
            step: on a batch whose bracket is negative, it only pushes that back up. The rivals
            are "supervised", "upu", "nnpu", "deep_sad" and "devnet"; see docs/rivals.md.
            Any function of a batch's (scores, groups) to one number also works.
        a: As in `shallow`.
        anomaly_prior: The assumed share of anomalies in the pool, in (0, 1).
        eta: Deep SAD's weight on labeled rows, by default 1.
        optimizer: A function from a rate to an optimizer, such as `optax.adam`. A finished
            optimizer, such as `optax.adam(1e-3)`, is used as it is.
        learning_rate: The peak rate, by default 0.003. An Optax schedule also works.
        schedule: What multiplies the rate: "cosine" (the default, with a short warm-up),
            "constant", "step" (a tenth after the first quarter), or a function of the step.
        weight_decay: This times each parameter is added to its gradient.
        steps: How many batches to train on, by default 400.
        epochs: In place of `steps`, how many times the number of training rows to train on.
        batch_size: The counts of checked normals, checked anomalies and unlabeled rows in every
            batch; one number, for plain shuffled epochs; or "all", for every row at each step.
        augment: A function (key, rows) -> rows, such as `rad.augment.Crop`, or None. "auto" shifts
            pictures by up to a pixel for the built-in networks, and otherwise does nothing.
        average: Return a mean of the weights over training, with batch statistics measured
            again, in place of the last weights.
        patience: Stop after this many validation checks without improvement, and return the best
            model. See `fit`'s `validation`.
        check_every: The steps between checks, by default a twentieth of all.
        start: A deep fit, or a linen module's variables, to continue from with a new optimizer.
        wild_rows: As in `shallow`.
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
        wild_rows,
    )
    unset = losses.Choice(0, (losses.logistic,), is_default=True)
    choice = unset if loss is None else losses.Choice.parse("loss", loss)
    objective = Objective(choice, a, anomaly_prior, risk, eta)
    return Recipe(objective, Network(model, start), WeightDecay(weight_decay), solver).checked()


def baseline(estimator: Any, rows: str | None = None) -> Recipe:
    """A scikit-learn or PyOD estimator as a recipe, to fit and sweep on the same splits as rAD.

    Args:
        estimator: A classifier, a semi-supervised one, an outlier detector or a density model; or
            a pipeline that ends in one, or a search over one.
        rows: What it is fitted on: "all" (the default for a classifier, which is told that the pool
            is normal, or if it is semi-supervised, unlabeled), "labeled", "presumed_normal"
            (checked normals and the pool; the default for the other kinds) or "normal".
    """
    return Recipe(None, Estimator(estimator), None, External(rows)).checked()
