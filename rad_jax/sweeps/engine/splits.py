"""Draw one seed's split of a task, as a recipe's solver wants it."""

from jax import Array

from rad_jax.core.arrays import Columns
from rad_jax.core.interfaces import Task
from rad_jax.core.splits import Split
from rad_jax.recipes.recipe import Recipe


def draw(task: Task, recipe: Recipe, key: Array) -> tuple[Split, Columns]:
    """The split, checked and arranged for the solver, and the names of its columns."""
    split = task(key)
    if task.is_uniform:
        return split, None
    split = split.checked(recipe.columns, lazily=recipe.solver.takes_steps)
    return split._replace(train=recipe.solver.arrange(split.train)), split.train.columns
