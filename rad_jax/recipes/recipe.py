"""A recipe: what to fit and how, as a pytree whose numbers can be swept."""

from collections.abc import Mapping
from dataclasses import field
from typing import Any

from rad_jax.core.arrays import Columns
from rad_jax.core.interfaces import Configurable, Model, Objective, Penalty, Settings, Solver
from rad_jax.core.settings import REQUIRED, STATIC, pytree, refuse_unknown


@pytree
class Recipe:
    """Four parts that say how to fit, from `shallow`, `deep`, `baseline` or `method`.

    Attributes:
        objective: What is minimised. It is None for a method that does its own fitting.
        model: How parameters turn rows into scores.
        penalty: The cost on those parameters, or None likewise.
        solver: How they are found.
    """

    objective: Objective | None
    model: Model
    penalty: Penalty | None
    solver: Solver[Any, Any]
    _stamp: str | None = field(default=None, metadata=STATIC)

    @property
    def stamp(self) -> str | None:
        """A digest of what the user's own parts did when a fit began. See `behaviours`."""
        return self._stamp

    @property
    def parts(self) -> list[Configurable]:
        """Those of the four parts that it has."""
        return [p for p in (self.objective, self.model, self.penalty, self.solver) if p is not None]

    @property
    def settings(self) -> Settings:
        """Everything that `replace` and a sweep's grid can change, by name."""
        return {name: value for part in self.parts for name, value in part.settings.items()}

    @property
    def columns(self) -> Columns:
        """The columns that the fit it continues from was made on, if any."""
        return self.model.columns

    def accepted_names(self, changes: Mapping[str, object]) -> list[str]:
        """The settings that `replace` takes along with these, as a new risk brings its own."""
        names = [name for part in self.parts for name in part.accepted_names(changes)]
        if len(set(names)) < len(names):
            twice = next(name for name in names if names.count(name) > 1)
            raise ValueError(
                f"Your objective has an argument called {twice}, which is already a setting of the "
                "recipe. Rename the argument."
            )
        return names

    def replace(self, /, **changes: object) -> "Recipe":
        """Change some settings.

        Args:
            changes: New values, by the names in `settings`. A new `risk` brings its own settings,
                and keeps those that you chose for the old one.

        Returns:
            A checked copy.

        >>> import rad_jax as rad
        >>> rad.shallow("hinge").replace(a=0.3, l2=1).settings["l2"]
        1.0
        """
        refuse_unknown("setting", changes, self.accepted_names(changes))
        objective = self.objective and self.objective.with_settings(changes)
        model, solver = self.model.with_settings(changes), self.solver.with_settings(changes)
        penalty = self.penalty and self.penalty.with_settings(changes)
        if objective is not None:
            model = model.paired_with(objective)
            penalty = penalty and penalty.paired_with(objective)
        solver.check_parts(objective, model, penalty)
        changed = Recipe(objective, model, penalty, solver)
        for part in changed.parts:
            part.check()
        return changed

    def checked(self) -> "Recipe":
        """This recipe with every setting checked, as JAX's tree functions can change them."""
        return self.replace(**self.settings)

    def __repr__(self) -> str:
        given = {k: v for k, v in self.settings.items() if v is not None and v is not REQUIRED}
        shown = (f"{k}={getattr(v, '__name__', None) or repr(v)}" for k, v in given.items())
        return f"Recipe({', '.join(filter(None, [self.model.label, *shown]))})"
