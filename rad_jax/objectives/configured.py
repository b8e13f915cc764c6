"""A risk together with the values of its settings: the first of a recipe's four parts."""

import math
import numbers
from collections import OrderedDict
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NoReturn, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rad_jax import losses, risks
from rad_jax.core import checks, row_values, settings
from rad_jax.core.arrays import ArrayInput, Number, Values
from rad_jax.core.data import Data
from rad_jax.core.groups import Group, Groups, GroupSizes
from rad_jax.core.interfaces import BatchSize, Head, LinearInMeans, Settings, Terms
from rad_jax.core.settings import Fixed
from rad_jax.core.step import Step
from rad_jax.objectives import catalog
from rad_jax.objectives.definition import Risk, parser_of

SHARED_SETTINGS = "loss", "a", "anomaly_prior", "eta"
"""The settings that recipes take whatever the risk. None stands for the risk's own default."""
_USUAL_DEFAULTS = losses.logistic, losses.modified_huber, 0.2, float(np.float32(0.2))
"""A risk refuses a loss or a prior that it has no use for, unless that is one of these."""

_ANY_NUMBER = settings.real(-math.inf, math.inf, "[]")


@dataclass(frozen=True)
class ConfiguredRisk:
    """Meets `interfaces.Objective`, for any risk that `rad.objective` made.

    Attributes:
        risk: The function and its abilities.
        values: Its settings: numbers, a `losses.Choice`, None, or anything else as `Fixed`.
        exact_loss: In a shallow recipe, the default loss of the risks that are solved exactly.
        chosen: The settings that the user gave, which therefore outlast a change of risk. JAX's
            tree functions forget it, so that it never causes a new trace.
    """

    risk: Risk
    values: Mapping[str, Any]
    exact_loss: losses.Loss | None = None
    chosen: frozenset[str] = field(default=frozenset(), compare=False)

    @classmethod
    def of(
        cls, risk: object, given: Mapping[str, object], exact_loss: losses.Loss | None = None
    ) -> Self:
        """A user's risk, with those of `given` that are its settings, and defaults for the rest."""
        blank = cls(catalog.parse(risk), {}, exact_loss)
        defaults = {name: blank._default(name) for name in blank.risk.defaults}
        return replace(blank, values=defaults).with_settings(given)

    @property
    def name(self) -> str:
        """What tables and messages call it."""
        return self.risk.name

    @property
    def head(self) -> Head | None:
        """How outputs become scores, or None if the model's one output is the score."""
        return self.risk.head

    @property
    def linear_form(self) -> LinearInMeans | None:
        """Its structure, if it is linear in group means."""
        return self.risk.linear_form

    @property
    def is_deep_only(self) -> bool:
        """Whether only a network's training can minimise it."""
        return self.risk.deep_only or self.head is not None

    @property
    def arguments(self) -> Settings:
        """The keyword arguments for the risk's function."""
        return {name: Fixed.unwrap(self.values[name]) for name in self.risk.defaults}

    @property
    def settings(self) -> Settings:
        """The risk as users give it, and its arguments."""
        return {"risk": catalog.as_given(self.risk), **self.arguments}

    def accepted_names(self, changes: Mapping[str, object]) -> Collection[str]:
        """The settings of the risk that it would have after these changes."""
        risk = catalog.parse(changes["risk"]) if "risk" in changes else self.risk
        return dict.fromkeys([*SHARED_SETTINGS, "risk", *risk.defaults])

    def with_settings(self, changes: Mapping[str, object]) -> Self:
        """A copy with these changes. A new risk keeps what was chosen, and has its own defaults."""
        if "risk" in changes and (risk := catalog.parse(changes["risk"])) != self.risk:
            return self._with_risk(risk, changes)
        values, chosen = dict(self.values), set(self.chosen)
        for name, value in changes.items():
            if name in SHARED_SETTINGS and name not in values:
                self._refuse_if_set(name, value)
            elif name in SHARED_SETTINGS and value is None:
                values[name] = self._default(name)
                chosen.discard(name)
            elif name in values:
                if value is not Fixed.unwrap(values[name]):  # Checking a value isn't choosing it.
                    chosen.add(name)
                values[name] = self._parsed(name, value)
        return type(self)(self.risk, values, self.exact_loss, frozenset(chosen))

    def check(self) -> None:
        """Each setting has been checked alone, and a risk declares no rule between them."""

    def settled(self, sizes: GroupSizes) -> tuple[Self, dict[str, Number]]:
        """This objective with the settings that were left to the data decided, and those."""
        decided = {} if self.risk.settle is None else self.risk.settle(sizes, **self.arguments)
        return replace(self, values={**self.values, **decided}), decided

    def lacks(self, sizes: GroupSizes) -> Groups:
        """For each group, whether this settled objective needs it and it is empty.

        Every objective needs a checked anomaly, and a checked normal or a row of the pool.
        """
        needs = self.risk.needs(**self.arguments) if callable(self.risk.needs) else self.risk.needs
        normal, _, unlabeled = (False if need is None else need for need in needs)
        is_empty = Groups(*(size == 0 for size in sizes))
        return Groups(
            is_empty.normal & normal,
            is_empty.anomaly,
            is_empty.unlabeled & (unlabeled | is_empty.normal),
        )

    def remedy(self, group: Group) -> str:
        """What a user can do whose data lacks this group."""
        return self.risk.remedies[group] or "Add some, or choose another risk."

    def batch_counts(self, rows: int) -> BatchSize:
        """How to draw a batch, if the user gave only its number of rows."""
        if self.risk.batch_counts is None:
            return rows
        normal, anomaly, unlabeled = map(int, self.risk.batch_counts(rows))
        return normal, anomaly, unlabeled

    def evaluate(self, step: Step) -> tuple[Array, Terms]:
        """The scalar to descend, and the terms to record, of which the first is "risk"."""
        arguments = self.arguments
        settings.refuse_unset(f"risk={self.name!r}", arguments)
        try:
            outcome = self.risk.function(step, **arguments)
        except jax.errors.NonConcreteBooleanIndexError as error:
            error.add_note("Shapes are fixed here. Use step.mean(values, mask), or jnp.where.")
            raise
        except (TypeError, IndexError) as error:
            if traced := [name for name, value in arguments.items() if isinstance(value, Array)]:
                error.add_note(
                    f"The settings {traced} of {self.name} are traced floats. If one must be a "
                    "plain number, such as a size, name it in rad.objective(..., static=[...])."
                )
            raise
        value, terms = outcome if isinstance(outcome, tuple) else (outcome, {})
        terms = terms._asdict() if isinstance(terms, risks.RiskTerms) else terms
        if not isinstance(terms, Mapping):
            raise TypeError(f"{self.name} must return a scalar, or that and a dict of scalars.")
        value = self._scalar("its value", value, step)
        recorded = {str(k): self._scalar(f"its term {k!r}", v, step) for k, v in terms.items()}
        return value, OrderedDict({"risk": value} | recorded)  # JAX would sort a plain dict.

    def value(self, scores: ArrayInput, groups: Groups, weights: ArrayInput | None = None) -> Array:
        """The risk of these scores, of shape (n,) or (n, 1), if it needs nothing else."""
        scores = risks.as_scores(scores)
        counted = None if weights is None else row_values.as_weights(weights, len(scores))
        masks, groups = risks.checked_groups(groups, len(scores)), groups.checked(len(scores))
        if any(mask.dtype != bool for mask in masks):  # Traced numbers in masks are weights.
            counted = jnp.stack(masks).sum(0) * (1 if counted is None else counted)
        rows = Data(jnp.zeros((len(scores), 0)), groups, weights=counted)
        sizes, key = groups.sizes(counted), jax.random.key(0)
        step = Step.on(rows, scores, self._refuse_to_score, key=key, params=None, sizes=sizes)
        return self.settled(sizes)[0].evaluate(step)[1]["risk"]

    def __reduce__(self) -> tuple[Callable[..., "ConfiguredRisk"], tuple[object, ...]]:
        """A copy of a built-in risk, such as scikit-learn makes, is that very risk."""
        return _copied, (catalog.as_given(self.risk), self.values, self.exact_loss, self.chosen)

    def _refuse_to_score(self, x: Array, *, train: bool = True) -> NoReturn:
        raise ValueError(f"{self.name} runs the model, so scores alone don't give its value.")

    def _scalar(self, what: str, value: object, step: Step) -> Array:
        if not isinstance(value, Array | np.ndarray | np.generic | float | int) or np.ndim(value):
            raise ValueError(
                f"risk={self.name!r} must reduce a batch to one number, but {what} is "
                f"{jax.tree.map(jnp.shape, value)} in shape. Take a mean, as with step.mean."
            )
        return jnp.asarray(value, step.scores.dtype)

    def _with_risk(self, risk: Risk, changes: Mapping[str, object]) -> Self:
        kept, stacked = {}, {}
        for name, value in self.values.items():
            is_stacked = any(np.ndim(leaf) for leaf in jax.tree.leaves(value))
            if is_stacked and name in risk.defaults and name not in changes:
                stacked[name] = value  # It was checked before it was stacked.
            elif name in (*SHARED_SETTINGS, *risk.defaults) and self._was_chosen(name):
                kept[name] = Fixed.unwrap(value)
        new = self.of(risk, kept | dict(changes), self.exact_loss)
        return replace(new, values={**new.values, **stacked})

    def _was_chosen(self, name: str) -> bool:
        """Whether a setting was given, or differs from its default."""
        value, default = self.values[name], self._default(name)
        if name in self.chosen or checks.is_traced(value):
            return True
        if isinstance(value, losses.Choice) and isinstance(default, losses.Choice):
            return {value.options[index] for index in np.ravel(value.index)} != {default.chosen}
        return bool(np.any(value != default))

    def _default(self, name: str) -> object:
        if name == "loss" and self.exact_loss and catalog.is_built_in(self.risk):
            return losses.Choice.parse(name, self.exact_loss)
        return self._parsed(name, self.risk.defaults[name])

    def _parsed(self, name: str, value: object) -> object:
        """A value as `values` holds it, once it is seen to be in range."""
        if value is settings.REQUIRED:
            return Fixed(value)
        if value is None and (name not in self.risk.ranges or self.risk.defaults[name] is None):
            return None
        if name == "loss":
            return losses.Choice.parse(name, value)
        is_scalar = isinstance(value, Values) and value.ndim == 0 and value.dtype != bool
        is_number = is_scalar or (isinstance(value, numbers.Real) and not isinstance(value, bool))
        if name in self.risk.ranges:
            parsed = parser_of(self.risk.ranges[name])(name, value)
        elif name == "anomaly_prior":
            parsed = risks.parse_prior(name, value)
        else:
            parsed = _ANY_NUMBER(name, value) if is_number else None
        return parsed if is_number and name not in self.risk.static else Fixed(value)

    def _refuse_if_set(self, name: str, value: object) -> None:
        if isinstance(value, losses.Choice) and isinstance(value.index, int):
            value = value.chosen
        elif name == "loss" and isinstance(value, str):
            value = losses.get(value)
        is_usual = isinstance(value, losses.Loss | float) and value in _USUAL_DEFAULTS
        if value is not None and not (is_usual and name in ("loss", "anomaly_prior")):
            hint = f", or give your function an argument called {name}, and use that"
            hint = "" if catalog.is_built_in(self.risk) else hint
            raise ValueError(f"risk={self.name!r} doesn't use {name}. Leave it unset{hint}.")


def _copied(
    risk: object, values: Settings, exact_loss: losses.Loss | None, chosen: frozenset[str]
) -> ConfiguredRisk:
    return ConfiguredRisk(catalog.parse(risk), values, exact_loss, chosen)


jax.tree_util.register_pytree_with_keys(
    ConfiguredRisk,
    lambda part: (
        [(jax.tree_util.GetAttrKey("values"), part.values)],
        (part.risk, part.exact_loss),
    ),
    lambda fixed, held: ConfiguredRisk(fixed[0], next(iter(held)), fixed[1]),
)
