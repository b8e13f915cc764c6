"""The paper's seven losses, as elementwise functions of the margin z.

The margin is the score for an anomaly label and minus the score for a normal label. Any function
of margins can stand where a loss is expected.

>>> hinge([-1.0, 0.5, 2.0]).tolist()
[2.0, 0.5, 0.0]
>>> hinge.convex, hinge.linear_odd, hinge.b1
(True, False, 2)
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, SupportsIndex, TypeVar, cast

import jax
import jax.numpy as jnp
from jax import Array
from jax.nn import relu
from jax.scipy.special import entr

from rad_jax.core.arrays import ArrayInput, Flag, Number
from rad_jax.core.settings import pytree, refuse_unknown
from rad_jax.runtime.batching import SharedInBatch

Elementwise = Callable[[Array], Array]
LossLike = str | Elementwise
"""One of the seven losses' names, or any elementwise function of margins."""
T = TypeVar("T")


@dataclass(frozen=True, repr=False)
class Loss:
    """A function f of the margin, with what is known about it.

    Attributes:
        function: f itself.
        name: Its name in tables.
        convex: Whether f is convex.
        smooth: Whether f has a continuous derivative. If not, solvers round its kinks.
        linear_odd: Whether f(z) - f(-z) = -b1 z. With convexity, it makes R2 of a linear model
            convex.
        b1, b2, b3: The constants of the paper's condition (16): for all t,
            f(-t) - f(t) >= -b1 |t| and f(-t) >= b2 (b3 - |t|).
        lipschitz: c -> the Lipschitz constant of f on [-c, c].
        largest: c -> the largest value of f on [-c, c].
        psi: The calibration transform of Bartlett, Jordan and McAuliffe (2006), on [0, 1].
        least_risk: e -> the least value of e f(z) + (1 - e) f(-z).
    """

    function: Elementwise
    name: str = "custom"
    convex: bool = False
    smooth: bool = False
    linear_odd: bool = False
    b1: float | None = None
    b2: float | None = None
    b3: float | None = None
    lipschitz: Elementwise | None = None
    largest: Elementwise | None = None
    psi: Elementwise | None = None
    least_risk: Elementwise | None = None

    def __call__(self, margins: ArrayInput | Number) -> Array:
        margins = jnp.asarray(margins)
        if not jnp.issubdtype(margins.dtype, jnp.floating):
            margins = margins.astype(float)
        values = self.function(margins)
        if jnp.shape(values) != margins.shape:
            raise ValueError(
                f"The loss {self.name} must be elementwise, but it turned margins of shape "
                f"{margins.shape} into shape {jnp.shape(values)}. Remove its mean or sum."
            )
        return values

    def __repr__(self) -> str:
        return self.name

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[object, ...]:
        """A copy of one of the seven, such as scikit-learn makes, is that very loss."""
        is_ours = BY_NAME.get(self.name) is self
        return (get, (self.name,)) if is_ours else object.__reduce_ex__(self, protocol)


jax.tree_util.register_static(Loss)

BY_NAME: dict[str, Loss] = {}


def _builtin(**facts: Any) -> Callable[[Elementwise], Loss]:  # noqa: ANN401
    def register(function: Elementwise) -> Loss:
        loss = BY_NAME[function.__name__] = Loss(function, function.__name__, **facts)
        object.__setattr__(loss, "__doc__", function.__doc__)
        return loss

    return register


def _smaller_share(e: Array) -> Array:
    return jnp.minimum(e, 1 - e)


def _entropy(e: Array) -> Array:
    return entr(e) + entr(1 - e)


@_builtin(
    convex=True, b1=2, b2=1, b3=1,
    lipschitz=lambda c: jnp.ones_like(c, float), largest=lambda c: 1 + c,
    psi=lambda x: x, least_risk=lambda e: 2 * _smaller_share(e),
)  # fmt: skip
def hinge(z: Array) -> Array:
    """max(0, 1 - z). It isn't linear-odd, so R2 isn't convex with it unless a = 0.

    Args:
        margins: z, of any shape.

    Returns:
        The loss of each.

    >>> hinge([-2.0, 0.0, 2.0]).tolist()
    [3.0, 1.0, 0.0]
    """
    return relu(1 - z)


@_builtin(
    convex=True, linear_odd=True, b1=1, b2=0.5, b3=1,
    lipschitz=lambda c: jnp.where(c <= 1, 0.5, 1.0), largest=lambda c: jnp.maximum((1 + c) / 2, c),
    psi=lambda x: x / 2, least_risk=_smaller_share,
)  # fmt: skip
def double_hinge(z: Array) -> Array:
    """max(0, (1 - z) / 2, -z).

    Args:
        margins: z, of any shape.

    Returns:
        The loss of each.

    >>> double_hinge([-2.0, 0.0, 2.0]).tolist()
    [2.0, 0.5, 0.0]
    """
    return jnp.where(z < -1, -z, relu(1 - z) / 2)


@_builtin(
    convex=True, smooth=True, linear_odd=True, b1=2, b2=0.5, b3=0.5,
    lipschitz=lambda c: 1 + c, largest=lambda c: (1 + c) ** 2 / 2,
    psi=lambda x: x**2 / 2, least_risk=lambda e: 2 * e * (1 - e),
)  # fmt: skip
def square(z: Array) -> Array:
    """(1 - z)² / 2.

    Args:
        margins: z, of any shape.

    Returns:
        The loss of each.

    >>> square([-2.0, 0.0, 2.0]).tolist()
    [4.5, 0.5, 0.5]
    """
    return (1 - z) ** 2 / 2


@_builtin(
    convex=True, smooth=True, linear_odd=True, b1=4, b2=1, b3=0.5,
    lipschitz=lambda c: jnp.minimum(2 + 2 * c, 4),
    largest=lambda c: jnp.where(c <= 1, (1 + c) ** 2, 4 * c),
    psi=lambda x: x**2, least_risk=lambda e: 4 * e * (1 - e),
)  # fmt: skip
def modified_huber(z: Array) -> Array:
    """max(0, 1 - z)² for z >= -1, and -4z below.

    Args:
        margins: z, of any shape.

    Returns:
        The loss of each.

    >>> modified_huber([-2.0, 0.0, 2.0]).tolist()
    [8.0, 1.0, 0.0]
    """
    far = z < -1
    return jnp.where(far, -4 * z, jnp.where(far, 0, relu(1 - z)) ** 2)


@_builtin(
    convex=True, smooth=True, linear_odd=True, b1=1, b2=1, b3=math.log(2),
    lipschitz=jax.nn.sigmoid, largest=jax.nn.softplus,
    psi=lambda x: math.log(2) - _entropy((1 + x) / 2), least_risk=_entropy,
)  # fmt: skip
@jax.custom_jvp
def logistic(z: Array) -> Array:
    """ln(1 + exp(-z)).

    Args:
        margins: z, of any shape.

    Returns:
        The loss of each.

    >>> [round(cost, 2) for cost in logistic([-2.0, 0.0, 2.0]).tolist()]
    [2.13, 0.69, 0.13]
    """
    return jax.nn.softplus(-z)


# One sigmoid is cheaper than softplus's own rule, which needs the loss itself.
logistic.function.defjvps(lambda dz, _, z: -jax.nn.sigmoid(-z) * dz)  # type: ignore[attr-defined]


@_builtin(
    smooth=True, b1=1, b2=0.5, b3=1,
    lipschitz=lambda c: jnp.full_like(c, 0.25, float), largest=jax.nn.sigmoid,
    psi=lambda x: x / 2, least_risk=_smaller_share,
)  # fmt: skip
def sigmoid(z: Array) -> Array:
    """1 / (1 + exp(z)).

    Args:
        margins: z, of any shape.

    Returns:
        The loss of each.

    >>> [round(cost, 2) for cost in sigmoid([-2.0, 0.0, 2.0]).tolist()]
    [0.88, 0.5, 0.12]
    """
    return jax.nn.sigmoid(-z)


@_builtin(
    b1=1, b2=0.5, b3=1,
    lipschitz=lambda c: jnp.full_like(c, 0.5, float), largest=lambda c: jnp.minimum(1, (1 + c) / 2),
    psi=lambda x: x / 2, least_risk=_smaller_share,
)  # fmt: skip
def ramp(z: Array) -> Array:
    """(1 - z) / 2, clipped to [0, 1].

    Args:
        margins: z, of any shape.

    Returns:
        The loss of each.

    >>> ramp([-2.0, 0.0, 2.0]).tolist()
    [1.0, 0.5, 0.0]
    """
    return jnp.where(z < -1, 1, relu(1 - z) / 2)


NAMES = tuple(BY_NAME)
"""The names of the seven losses."""


def get(loss: LossLike) -> Loss:
    """Look up a loss.

    Args:
        loss: One of `NAMES`, or any elementwise function of margins.

    Returns:
        The `Loss` of that name, or the function as a `Loss` of which nothing is known.

    >>> get("hinge") is hinge, get(lambda z: z**2).convex
    (True, False)
    """
    if isinstance(loss, Loss):
        return loss
    if callable(loss):
        return Loss(loss, getattr(loss, "__name__", "custom"))
    refuse_unknown("loss", [loss], NAMES)
    return BY_NAME[loss]


def facts(loss: LossLike, *names: str) -> list[Any]:
    """These attributes of a loss, which must be known."""
    loss = get(loss)
    if unknown := [name for name in names if getattr(loss, name) is None]:
        raise ValueError(
            f"This needs the loss's {', '.join(unknown)}. Give them with rad.losses.Loss(f, ...); "
            "rad.bounds.check_condition finds b1, b2 and b3."
        )
    return [getattr(loss, name) for name in names]


@pytree
class Choice(SharedInBatch):
    """One of several losses, picked by a number, so that one compiled program serves them all.

    Runs that are batched together use one loss, so that only its branch is evaluated.
    """

    index: int | Array
    options: tuple[Loss, ...] = field(metadata={"static": True})

    @classmethod
    def parse(cls, name: str, loss: object) -> "Choice":
        """The parser of the `loss` setting."""
        return loss if isinstance(loss, cls) else cls(0, (get(cast(LossLike, loss)),))

    @property
    def chosen(self) -> Loss:
        """The loss, where the number is known."""
        return self.options[self.index]

    def among(self, options: tuple[Loss, ...]) -> "Choice":
        """The same loss, as a choice among `options`."""
        return Choice(options.index(self.chosen), options)

    def switch(self, function: Callable[[Loss], T]) -> T:
        """`function` of the chosen loss. All that it computes fuses inside the one branch."""
        return jax.lax.switch(self.index, [partial(function, loss) for loss in self.options])

    def trait(self, test: Callable[[Loss], bool]) -> Flag:
        """`test` of the chosen loss: a plain bool if the options agree."""
        answers = [test(loss) for loss in self.options]
        return answers[0] if len(set(answers)) == 1 else jnp.array(answers)[self.index]

    def __call__(self, margins: Array) -> Array:
        return self.switch(lambda loss: loss(margins))

    def __repr__(self) -> str:
        return repr(self.chosen if isinstance(self.index, int) else self.options)
