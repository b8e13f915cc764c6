"""The four ways to make a recipe: `shallow`, `deep`, `baseline` and `method`."""

from collections.abc import Callable
from typing import TYPE_CHECKING, TypeAlias

import flax.linen as nn
import optax
from jax import Array

from rad_jax import losses
from rad_jax.augment import Augmentation
from rad_jax.core.arrays import Number, PyTree
from rad_jax.core.interfaces import BatchSize, Model, Penalty, Settings, Solver
from rad_jax.core.settings import flag
from rad_jax.losses import LossLike
from rad_jax.models.linear import Linear
from rad_jax.models.network import Continuable, Network
from rad_jax.models.variables import PathTest
from rad_jax.objectives.catalog import RiskLike
from rad_jax.objectives.configured import ConfiguredRisk
from rad_jax.penalties import ElasticNet, WeightDecay
from rad_jax.recipes.recipe import Recipe
from rad_jax.solvers.external.estimators import Estimator, EstimatorFit
from rad_jax.solvers.external.methods import Method, MethodCall, Scorer
from rad_jax.solvers.gradient.descent import Gradient, Optimizer
from rad_jax.solvers.gradient.schedules import Schedule
from rad_jax.solvers.linear.exact import Exact

if TYPE_CHECKING:
    from flax import nnx
    from sklearn.base import BaseEstimator

FunctionPair = tuple[Callable[[Array, Array], PyTree], Callable[..., PyTree]]
ModelLike: TypeAlias = "str | nn.Module | nnx.Module | FunctionPair"


def shallow(
    loss: LossLike | None = None,
    *,
    risk: RiskLike = "unbiased",
    a: Number | None = None,
    anomaly_prior: Number | None = None,
    l2: Number | str | None = None,
    l1: Number | str | None = None,
    intercept: str = "free",
    features: str | None = None,
    width: Number | None = None,
    approximation: str | None = None,
    components: int | None = None,
    degree: int | None = None,
    tolerance: Number = 1e-4,
    max_steps: int = 5000,
    wild_rows: str | None = None,
    **own: object,
) -> Recipe:
    """Shallow rAD: minimise a risk + l2 ‖w‖² + l1 ‖w‖₁ over score = <w, φ(x)> + b.

    Args:
        loss: A name in `rad.losses.NAMES`, or any elementwise function of margins. By default
            "modified_huber", or the default of your own objective.
        risk: "unbiased" (R2) or "nonnegative" (R1); the rivals "supervised", "upu" and "nnpu"; or
            your own, from `rad.objective`.
        a: How much of the normal class's risk is estimated from the pool, in [0, 1]. By default
            0.5 for R2 and 0.1 for R1, or 1 with no checked normals, or 0 with no pool.
        anomaly_prior: The assumed share of anomalies in the pool, in (0, 1). By default 0.2.
        l2, l1: The penalties' weights, or "nonnegative" for one that keeps the objective from going
            below zero. With both unset, l2 adapts to the features' scale and number.
        intercept: "free", "penalized" like a weight, or "none".
        features: None for φ(x) = x, or the kernel "rbf", "laplacian", "polynomial" or "sigmoid".
        width: The kernel's length scale. By default, one is set for standardised features.
        approximation: "nystrom" (the default) or "random" features.
        components: How many features: by default 256 for "nystrom" and 1024 for "random".
        degree: The polynomial's, by default 3.
        tolerance: The bound on the preconditioned gradient, and on what a loss's kinks may add to
            the objective.
        max_steps: When the solver gives up.
        wild_rows: By default, rows with a value far apart from all the rest of its column, such as
            -999999, are left out unless they are checked anomalies. "keep" fits to every row.
        own: The settings of your own objective.

    Returns:
        The recipe, for `fit` or `sweep`.

    >>> shallow("hinge", a=0.3).settings["anomaly_prior"]
    0.2
    """
    given = dict(locals())
    objective = ConfiguredRisk.of(risk, {}, exact_loss=losses.modified_huber)
    return _assembled(objective, Linear.blank(), ElasticNet.blank(), Exact.blank(), given)


def deep(
    model: "ModelLike | None" = None,
    loss: LossLike | None = None,
    *,
    risk: RiskLike = "nonnegative",
    a: Number | None = None,
    anomaly_prior: Number | None = None,
    eta: Number | None = None,
    optimizer: Optimizer = optax.adam,
    learning_rate: Number | Schedule | None = None,
    schedule: Schedule | None = None,
    weight_decay: Number = 1e-4,
    steps: int | None = None,
    epochs: float | None = None,
    batch_size: BatchSize | str = (32, 32, 64),
    augment: Augmentation | str | None = "auto",
    average: bool = True,
    patience: int | None = None,
    check_every: int | None = None,
    start: PyTree = None,
    trainable: PathTest | None = None,
    wild_rows: str | None = None,
    **own: object,
) -> Recipe:
    """Deep rAD: minimise a risk over a network's scores, by mini-batch descent.

    Args:
        model: A Flax module (linen or NNX) with one output a row; a pair of functions
            `init(key, x) -> params` and `apply(params, x) -> scores`; or a name in
            `rad.networks.PAPER`. By default, `rad.networks.default` picks by the rows' shape.
        loss: A name in `rad.losses.NAMES`, or any elementwise function of margins. By default
            "logistic", or for nnPU "sigmoid".
        risk: "nonnegative" is R1, which clips its bracket at zero, and "unbiased" is R2.
            "absolute" is R1 with the bracket's absolute value. "corrective" is R1 with nnPU's
            step: on a batch whose bracket is negative, it only pushes that back up. The rivals
            are "supervised", "upu", "nnpu", "vpu", "dist_pu", "deep_sad" and "devnet"; see
            docs/rivals.md. Your own comes from `rad.objective`, or is a function of a batch's
            (scores, groups) to one number.
        a, anomaly_prior, wild_rows: As in `shallow`.
        eta: Deep SAD's weight on labeled rows, by default 1.
        optimizer: A function from a rate to an optimizer, such as `optax.adam`. A finished
            optimizer, such as `optax.adam(1e-3)`, is used as it is.
        learning_rate: The peak rate, by default 0.003. An Optax schedule also works.
        schedule: What multiplies the rate: "cosine" (the default, with a short warm-up),
            "constant", "step" (a tenth after the first quarter), or a function of the step.
        weight_decay: This times each trained parameter is added to its gradient.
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
        start: What to continue from, with a new optimizer: a deep fit, part of one from
            `Fitted.only`, or all or some of the model's variables. The rest start afresh.
        trainable: A function of a parameter's path, such as ("head", "kernel"), that says whether
            to train it. The others come back exactly as they started. By default, all are trained.
        own: The settings of the risk, if it has others.

    Returns:
        The recipe, for `fit` or `sweep`.

    >>> deep(risk="vpu", strength=0.1).settings["mix_alpha"]
    0.3
    """
    given = dict(locals())
    if callable(learning_rate):
        if schedule is not None:
            raise ValueError(
                "learning_rate is a schedule already. Make it a number, or drop schedule."
            )
        given |= {"learning_rate": 1.0, "schedule": learning_rate}
    if model is None and isinstance(start, Continuable):
        given["model"] = start.recipe.settings.get("model")
    objective = ConfiguredRisk.of(risk, {})
    return _assembled(objective, Network.blank(), WeightDecay.blank(), Gradient.blank(), given)


def baseline(estimator: "BaseEstimator", rows: str | None = None) -> Recipe:
    """A scikit-learn or PyOD estimator as a recipe, to fit and sweep on the same splits as rAD.

    Args:
        estimator: A classifier, a semi-supervised one, an outlier detector or a density model; or
            a pipeline that ends in one, or a search over one.
        rows: What it is fitted on: "all" (the default for a classifier, which is told that the pool
            is normal, or if it is semi-supervised, unlabeled), "labeled", "presumed_normal"
            (checked normals and the pool; the default for the other kinds) or "normal".

    Returns:
        The recipe, for `fit` or `sweep`.

    >>> from sklearn.svm import OneClassSVM
    >>> baseline(OneClassSVM(), rows="normal")
    Recipe(estimator=OneClassSVM(), rows='normal')
    """
    return Recipe(None, Estimator(estimator), None, EstimatorFit(rows)).checked()


def method(function: Callable[..., Scorer], *, parallel: bool = False) -> Recipe:
    """Any method, in any library, as a recipe, to fit and sweep on the same splits as rAD.

    The function's keyword arguments become settings, and so keys of a grid. In a sweep, an
    exception marks its own run, and the others finish.

    Args:
        function: `(train, key, **settings) -> scorer`. `train` is a `Data` of NumPy arrays, with no
            padding. The scorer takes an array of rows, and gives one score a row, high for
            anomalies. Take all randomness from `key`, as with `int(jax.random.bits(key))`.
        parallel: Let a sweep call it from several threads at once. That is quicker, but wrong for
            code that uses a global seed, such as `torch.manual_seed`.

    Returns:
        The recipe, for `fit` or `sweep`.

    >>> import rad_jax as rad
    >>> def distance(train, key, *, power=2):
    ...     centre = train.x[train.groups.unlabeled].mean(0)
    ...     return lambda x: (abs(x - centre) ** power).sum(1)
    >>> data = rad.Data.from_groups(anomaly=[[5.0]], unlabeled=[[0.0], [2.0]])
    >>> rad.score(rad.fit(method(distance).replace(power=1), data), [[4.0]]).tolist()
    [3.0]
    """
    return Recipe(None, Method.of(function), None, MethodCall(flag("parallel", parallel)))


def _assembled(
    objective: ConfiguredRisk,
    model: Model,
    penalty: Penalty,
    solver: Solver,
    given: Settings,
) -> Recipe:
    """The recipe of these blank parts, with a builder's arguments as their settings."""
    own = given.pop("own")
    return Recipe(objective, model, penalty, solver).replace(**given, **own)
