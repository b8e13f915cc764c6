"""`rad.objective`: a function of a training step, with what it declares about itself."""

import functools
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace

from jax import Array

from rad_jax.core import settings
from rad_jax.core.arrays import Number
from rad_jax.core.groups import Groups
from rad_jax.core.interfaces import Head, LinearInMeans, Terms
from rad_jax.core.step import Step

Outcome = Array | tuple[Array, Terms]
"""What an objective's function returns: a scalar, or that and some terms to record."""

_INTERVAL = re.compile(r"([\[(])([^,]+),([^,]+)([\])])")


@dataclass(frozen=True, repr=False)
class Risk:
    """What `objective` returns, for a recipe's `risk`. The fields are described there."""

    function: Callable[..., Outcome]
    name: str
    ranges: Mapping[str, str] = field(default_factory=dict)
    static: tuple[str, ...] = ()
    needs: Groups | Callable[..., Groups] = field(default_factory=Groups)
    remedies: Groups = field(default_factory=Groups)
    settle: Callable[..., dict[str, Number]] | None = None
    head: Head | None = None
    batch_counts: Callable[[int], tuple[int, int, int]] | None = None
    linear_form: LinearInMeans | None = None
    deep_only: bool = False
    defaults: Mapping[str, object] = field(
        default_factory=dict, compare=False, metadata=settings.UNDIGESTED
    )
    """The function's keyword arguments, which are its settings."""

    def __call__(self, step: Step, **given: object) -> Outcome:
        """The function itself, so that one objective can build on another."""
        return self.function(step, **given)

    def __hash__(self) -> int:
        return hash(self.name)

    def __repr__(self) -> str:
        return self.name


def objective(
    function: Callable[..., Outcome],
    *,
    name: str | None = None,
    ranges: Mapping[str, str] | None = None,
    static: str | Iterable[str] = (),
    needs: Groups | Callable[..., Groups] | None = None,
    remedies: Groups | None = None,
    settle: Callable[..., dict[str, Number]] | None = None,
    head: Head | None = None,
    batch_counts: Callable[[int], tuple[int, int, int]] | None = None,
    linear_form: LinearInMeans | None = None,
    deep_only: bool = False,
) -> Risk:
    """Make a function of a training step into a `risk`, for `rad.deep` or `rad.shallow`.

    The function's keyword arguments become settings of the recipe, and so keys of a grid. Numbers
    are traced as floats, so one compiled program serves all their values. An argument called `loss`
    takes a loss's name or a function of margins, and arrives as a function. Every built-in risk is
    made by this call. Most objectives need only its first argument.

    Args:
        function: `(step, **settings)`, in JAX, where `step` is a `rad.Step`. It returns the scalar
            to minimise, or that and a dict of scalars for the fit's `history`. The history's "risk"
            is the first scalar, unless the dict has that name too.
        name: For tables and messages. By default, the function's.
        ranges: The allowed values of settings, as in `{"strength": "[0, inf)"}`.
        static: The settings whose numbers mustn't be traced, such as one that decides a shape.
        needs: The groups that mustn't be empty, as in `rad.Groups(normal=True)`, or a function of
            the settings to that. A checked anomaly and one other row are always needed.
        remedies: For each group, what to tell a user whose data lacks it.
        settle: `(sizes, **settings) -> dict`, the values of settings that depend on the groups'
            sizes. The fit reports them in `details`.
        head: How a network with several outputs a row gives a score. By default it has one.
        batch_counts: How to divide a `batch_size` that is one number among the three groups. By
            default, such batches come from shuffled epochs.
        linear_form: Its structure, if it is linear in group means. Shallow fits are then faster.
        deep_only: Refuse shallow fits, as it describes steps and has no minimum to solve for.

    Returns:
        The risk.

    >>> import rad_jax as rad
    >>> def confident(step, *, strength=0.1):
    ...     doubt = step.mean(1 / (1 + step.scores**2), step.groups.unlabeled)
    ...     risk = rad.unbiased_risk(step.scores, step.groups)
    ...     return risk + strength * doubt, {"doubt": doubt}
    >>> data = rad.Data.from_groups(anomaly=[[5.0]], unlabeled=[[0.0], [1.0], [-1.0], [4.0]])
    >>> fitted = rad.fit(rad.shallow(risk=rad.objective(confident), strength=0.2), data)
    >>> print(fitted.status, sorted(fitted.history))
    converged ['doubt', 'risk']
    """
    if isinstance(function, Risk):
        risk = function
    else:
        defaults = settings.keyword_defaults(function, "step")
        risk = Risk(function, settings.name_of(function), defaults=defaults)
    risk = replace(
        risk,
        name=name or risk.name,
        ranges={**risk.ranges, **(ranges or {})},
        static=(*risk.static, *([static] if isinstance(static, str) else static)),
        needs=needs or risk.needs,
        remedies=remedies or risk.remedies,
        settle=settle or risk.settle,
        head=head or risk.head,
        batch_counts=batch_counts or risk.batch_counts,
        linear_form=linear_form or risk.linear_form,
        deep_only=deep_only or risk.deep_only,
    )
    settings.refuse_unknown("setting", [*risk.static, *risk.ranges], risk.defaults)
    for interval in risk.ranges.values():
        parser_of(str(interval))
    if "risk" in risk.defaults:
        raise ValueError("An objective can't have an argument called risk. Rename it.")
    if risk.linear_form and risk.defaults.get("loss") is None:
        raise ValueError("An objective with a linear_form needs an argument called loss.")
    return risk


@functools.cache
def parser_of(interval: str) -> settings.Parser:
    """The parser of numbers in an interval such as "(0, 1]"."""
    if not (found := _INTERVAL.fullmatch(interval.strip())):
        raise ValueError(f"A range is text such as '[0, 1]' or '(0, inf)', not {interval!r}.")
    opening, low, high, closing = found.groups()
    return settings.real(float(low), float(high), opening + closing)
