"""Recipes: what to fit and how, as a pytree whose numbers can be swept."""

from typing import Any

from rad_jax import losses, settings
from rad_jax.models.linear import Linear
from rad_jax.objectives import UnbiasedRisk
from rad_jax.penalties import L2
from rad_jax.solvers.exact import Exact


@settings.part
class Recipe:
    """An objective, a model, a penalty and a solver. Build one with `shallow`."""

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
        shown = ", ".join(f"{name}={value!r}" for name, value in self.settings.items())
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
