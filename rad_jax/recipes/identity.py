"""What tells one recipe from another, in a form that is the same in every process."""

from collections.abc import Mapping

from rad_jax import losses
from rad_jax.core.interfaces import Settings
from rad_jax.io.fingerprints import Digester
from rad_jax.recipes.recipe import Recipe


def arguments(recipe: Recipe) -> Settings:
    """A single recipe's settings, with its loss as users give it."""
    given = recipe.settings
    if isinstance(given.get("loss"), losses.Choice):
        given["loss"] = given["loss"].chosen
    return given


def fingerprint(given: Mapping[str, object], digester: Digester) -> str:
    """Text that is equal for the `arguments` of recipes that fit one model."""
    if isinstance(loss := given.get("loss"), losses.Loss) and losses.BY_NAME.get(loss.name) is loss:
        given = {**given, "loss": loss.name}
    # Leaving out unset settings lets a later release add some.
    return ",".join([f"{k}={digester(given[k])}" for k in sorted(given) if given[k] is not None])
