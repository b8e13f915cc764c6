"""From a user's grid and seeds to a checked list of settings."""

import itertools
import math
import numbers
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from rad_jax.core import settings
from rad_jax.protocols.task import Task
from rad_jax.recipes.recipe import Recipe, baseline
from rad_jax.runtime import batching

MAX_SETTINGS = 1_000_000
MAX_RUNS = 10_000_000

Grid = Mapping[str, Any] | Iterable[Mapping[str, Any]] | None


class Setting(NamedTuple):
    """One point of a grid: what it fits, on what, and its cells in the table of results."""

    recipe: Recipe
    task: Any
    cells: dict[str, Any]


def parse_seeds(seeds: int | Iterable[int]) -> Sequence[int]:
    """The seeds 0 to n - 1 for a number n, else the seeds given."""
    if not isinstance(seeds, Iterable):
        return range(settings.whole(1, MAX_RUNS)("seeds", seeds))
    parse = settings.whole(0, 2**32 - 1)
    listed = [parse("Each seed", seed) for seed in itertools.islice(seeds, MAX_RUNS + 1)]
    if not listed or len(set(listed)) < len(listed):
        raise ValueError("seeds must be a number, or one or more integers with no repeats.")
    return listed


def expand(recipe: Recipe, task: Any, grid: Grid, seeds: int) -> list[Setting]:
    """Every setting of the grid, in order. The last key of a dict varies fastest.

    If `task` is a dict of tasks, a point that doesn't pick one is repeated for each.
    """
    points = _points({} if grid is None else grid, seeds)
    if isinstance(task, Mapping):
        open_points = [point for point in points if "task" not in point]
        points = [{"task": None, **point} for point in points if "task" in point]
        _refuse_size(len(points) + len(task) * len(open_points), seeds)
        points += [{"task": name, **point} for name in task for point in open_points]
    names = list(dict.fromkeys(name for point in points for name in point))
    tasks: dict[Any, Any] = {}  # Settings with equal tasks share their splits.
    expanded = []
    met: dict[str, dict[Any, int]] = {}
    for point in points:
        label, method = _method(point.get("method", recipe))
        task_label, base = _task(point.get("task", task), task)
        of_method = settings.names(*map(type, method.parts))
        of_task = tuple(settings.current(base)) if isinstance(base, Task) else ()
        settings.refuse_unknown("grid key", point, (*of_method, *of_task, "method", "task"))
        changed = method.replace(**{k: v for k, v in point.items() if k in of_method})
        its_task = settings.update(base, point) if of_task else base
        its_settings = settings.current(its_task) if of_task else {}
        its_task = tasks.setdefault((id(base), repr(its_settings)), its_task)  # 1 isn't 1.0.
        values = changed.settings | its_settings | {"method": label, "task": task_label}
        cells = {name: _cell(name, values.get(name, ""), met) for name in names}
        expanded.append(Setting(changed, its_task, cells))
    return expanded


def _task(task: Any, named: Any) -> tuple[Any, Any]:
    """The label and the task of a grid's task: a function, (name, function), or a name."""
    if isinstance(named, Mapping) and not (callable(task) or isinstance(task, tuple)):
        settings.refuse_unknown("task", [task], named)
        task = task, named[task]
    label, task = task if isinstance(task, tuple) else (task, task)
    if not callable(task):
        raise TypeError(
            "A task must be one of rad.protocols, such as tabular(x, is_anomaly), or a function "
            f"from a key to a rad.Split, but is of type {type(task).__name__}."
        )
    return label, task


def _method(method: Any) -> tuple[Any, Recipe]:
    """The label and the recipe of a grid's method: a recipe, an estimator, or (name, either)."""
    if isinstance(method, tuple) and (len(method) != 2 or isinstance(method[0], Recipe)):
        raise ValueError("A setting has one method, or (name, method). Put several in a list.")
    label, method = method if isinstance(method, tuple) else (method, method)
    return label, method if isinstance(method, Recipe) else baseline(method)


def _points(grid: Any, seeds: int) -> list[Mapping[str, Any]]:
    if isinstance(grid, Mapping):
        axes = [_axis(name, values) for name, values in grid.items()]
        _refuse_size(math.prod(map(len, axes)), seeds)
        return [dict(zip(grid, values, strict=True)) for values in itertools.product(*axes)]
    points = list(itertools.islice(grid, MAX_SETTINGS + 1))
    if not all(isinstance(point, Mapping) for point in points):
        raise TypeError("grid must be a dict of lists, or a list of dicts with one a setting.")
    _refuse_size(len(points), seeds)
    return points


def _axis(name: str, values: Any) -> Any:
    """The values of one key. A lone value is held fixed, and a dict names its values."""
    if isinstance(values, Mapping):
        return list(values.items())
    if type(values) is tuple and _could_be_one_value(name, values):
        shown = ", ".join(repr(v) if np.isscalar(v) else "..." for v in values)
        raise ValueError(
            f"The grid's {name} is a tuple, which could be one value or several. Write "
            f"[({shown})] for one setting, or [{shown}] for {len(values)}."
        )
    is_object = any(hasattr(values, method) for method in ("fit", "init"))  # Optimizers are tuples.
    is_plain = (
        isinstance(values, str)
        or not isinstance(values, Iterable)
        or getattr(values, "ndim", 1) == 0
    )
    if is_object or is_plain:
        return [values]
    return (
        values if hasattr(values, "__len__") else list(itertools.islice(values, MAX_SETTINGS + 1))
    )


def _could_be_one_value(name: str, values: tuple[object, ...]) -> bool:
    """Whether a tuple has the form of three counts, or of a label with its method or task."""
    if name == "batch_size":
        return len(values) == 3 and all(isinstance(v, numbers.Real) for v in values)
    is_pair = name in ("method", "task") and len(values) == 2
    return is_pair and isinstance(values[0], str) and not np.isscalar(values[1])


def _refuse_size(count: int, seeds: int) -> None:
    if count == 0:
        raise ValueError("The grid is empty. Give each key at least one value.")
    if count > MAX_SETTINGS or count * seeds > MAX_RUNS:
        raise ValueError(
            f"The sweep has {count:,} settings and {count * seeds:,} runs, but the limits are "
            f"{MAX_SETTINGS:,} settings and {MAX_RUNS:,} runs. Split it."
        )


def _cell(name: str, value: Any, met: dict[str, dict[Any, int]]) -> Any:
    """A setting's value as a number or text. Objects that would read the same are numbered."""
    if value is None:
        return "none" if name in ("augment", "features", "l1") else "default"
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, str | int | float):
        return str(value) if isinstance(value, str) else value
    text = getattr(value, "__name__", None) or " ".join(repr(value).split())
    text = name if " at 0x" in text or text == "<lambda>" or isinstance(value, Task) else text
    namesakes = met.setdefault(text, {})
    number = namesakes.setdefault(batching.identity(value), len(namesakes) + 1)
    return f"{text} {number}" if number > 1 or text == name else text
