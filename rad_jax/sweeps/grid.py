"""From a user's grid and seeds to a checked list of settings."""

import inspect
import itertools
import math
import numbers
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence, Sized
from typing import NamedTuple, cast

import jax
import numpy as np

from rad_jax.core import settings
from rad_jax.core.interfaces import Task
from rad_jax.core.settings import Fixed
from rad_jax.protocols.task import SplitProtocol, as_task
from rad_jax.recipes.builders import baseline
from rad_jax.recipes.recipe import Recipe
from rad_jax.runtime import batching
from rad_jax.sweeps.records import OWN_COLUMNS, Cells

MAX_SETTINGS = 1_000_000
MAX_RUNS = 10_000_000

Point = Mapping[str, object]
Grid = Point | Iterable[Point] | None


class Setting(NamedTuple):
    """One point of a grid: what it fits, on what, and its cells in the table of results."""

    recipe: Recipe
    task: Task
    cells: Cells


class _Named(NamedTuple):
    """A value of a grid's key, with the label that a dict of values gave it."""

    label: object
    value: object


def parse_seeds(seeds: int | Iterable[int]) -> Sequence[int]:
    """The seeds 0 to n - 1 for a number n, else the seeds given."""
    if not isinstance(seeds, Iterable):
        return range(settings.whole(1, MAX_RUNS)("seeds", seeds))
    parse = settings.whole(0, 2**32 - 1)
    listed = [parse("Each seed", seed) for seed in itertools.islice(seeds, MAX_RUNS + 1)]
    if not listed or len(set(listed)) < len(listed):
        raise ValueError("seeds must be a number, or one or more integers with no repeats.")
    return listed


def expand(recipe: Recipe, task: object, grid: Grid, seeds: int) -> list[Setting]:
    """Every setting of the grid, in order. The last key of a dict varies fastest.

    If `task` is a dict of tasks, a point that doesn't pick one is repeated for each.
    """
    points = _points({} if grid is None else grid, seeds, _tuple_settings(recipe, task))
    if isinstance(task, Mapping):
        open_points = [point for point in points if "task" not in point]
        points = [{"task": None, **point} for point in points if "task" in point]
        _refuse_size(len(points) + len(task) * len(open_points), seeds)
        points += [{"task": name, **point} for name in task for point in open_points]
    keys = list(dict.fromkeys(key for point in points for key in point))
    tasks, labels, expanded = _Tasks(task), _Labels(), []
    for given in points:
        named = {key: value for key, value in given.items() if isinstance(value, _Named)}
        point = {**given, **{key: one.value for key, one in named.items()}}
        method_label, method = _method(point.get("method", recipe))
        task_label, base = tasks.named(point.get("task", task))
        of_method, of_task = method.accepted_names(point), base.accepted_names(point)
        _refuse_bad_keys(point, of_method, of_task)
        changed = method.replace(**{key: point[key] for key in point if key in of_method})
        its_task = tasks.with_settings(base, point)
        of_recipe, of_split = changed.settings, its_task.settings
        values = dict(point) | of_split | of_recipe
        values |= {"method": method_label, "task": task_label}
        values |= {key: one.label for key, one in named.items()}
        takes_none = _taking_none(changed, its_task)
        cells = {key: labels.cell(key, values.get(key, ""), key in takes_none) for key in keys}
        expanded.append(Setting(changed, its_task, cells))
    return expanded


def _taking_none(recipe: Recipe, task: Task) -> Collection[str]:
    """The keys for which None is a value of its own, and doesn't stand for a default."""
    own = [
        *(() if task.is_uniform else task.settings),
        *(recipe.model.settings if recipe.model.label else ()),
    ]
    return "augment", "features", "l1", *own


def _refuse_bad_keys(point: Point, of_method: Collection[str], of_task: Collection[str]) -> None:
    try:
        settings.refuse_unknown("grid key", point, (*of_method, *of_task, "method", "task"))
    except ValueError as error:
        if "method" in point or "risk" in point:
            error.add_note(
                "Every key of a dict goes to every method and risk. To give one of them values of "
                "its own, write the grid as a list of dicts, with one dict for each setting."
            )
        raise
    for key in point:
        owners = (key in of_method) + (key in of_task) + (key in ("method", "task", *OWN_COLUMNS))
        if owners > 1:
            raise ValueError(
                f"The grid key {key!r} is ambiguous: more than one of the recipe, the task and the "
                "table of results has that name. Rename your function's argument."
            )


class _Tasks:
    """Makes each task of a grid once, so that settings with equal tasks share their splits."""

    def __init__(self, given: object) -> None:
        self._named = given if isinstance(given, Mapping) else None
        self._bases: dict[int, tuple[object, Task]] = {}
        self._changed: dict[Hashable, Task] = {}

    def named(self, task: object) -> tuple[object, Task]:
        """The label and the task, for a grid's function, (name, function), or name."""
        if self._named is not None and not (callable(task) or isinstance(task, tuple)):
            settings.refuse_unknown("task", [task], self._named)
            task = task, self._named[task]
        label, task = task if isinstance(task, tuple) else (task, task)
        if id(task) not in self._bases:
            self._bases[id(task)] = task, as_task(task)
        return label, self._bases[id(task)][1]

    def with_settings(self, base: Task, point: Point) -> Task:
        """`base` with those of the point's values that are its own."""
        task = base.with_settings(point)
        key = id(base), *map(Fixed, task.settings.values())  # To a task, 1 isn't 1.0.
        if key not in self._changed:
            task.check()
            self._changed[key] = task
        return self._changed[key]


def _method(method: object) -> tuple[object, Recipe]:
    """The label and the recipe of a grid's method: a recipe, an estimator, or (name, either)."""
    if isinstance(method, tuple) and (len(method) != 2 or isinstance(method[0], Recipe)):
        raise ValueError("A setting has one method, or (name, method). Put several in a list.")
    label, method = method if isinstance(method, tuple) else (method, method)
    return label, method if isinstance(method, Recipe) else baseline(method)


def _tuple_settings(recipe: Recipe, task: object) -> list[str]:
    """The settings whose present value is a plain tuple."""
    present = recipe.settings | (as_task(task).settings if callable(task) else {})
    return [name for name, value in present.items() if type(value) is tuple]


def _points(grid: Point | Iterable[Point], seeds: int, tuples: Collection[str]) -> list[Point]:
    if isinstance(grid, Mapping):
        axes = [_axis(name, values, name in tuples) for name, values in grid.items()]
        _refuse_size(math.prod(map(len, axes)), seeds)
        return [dict(zip(grid, values, strict=True)) for values in itertools.product(*axes)]
    points = list(itertools.islice(grid, MAX_SETTINGS + 1))
    if not all(isinstance(point, Mapping) for point in points):
        raise TypeError("grid must be a dict of lists, or a list of dicts with one a setting.")
    _refuse_size(len(points), seeds)
    return points


def _axis(name: str, values: object, holds_tuples: bool) -> Collection[object]:
    """The values of one key. A lone value is held fixed, and a dict names its values."""
    if isinstance(values, Mapping):
        return [_Named(*item) for item in values.items()]
    if type(values) is tuple and _could_be_one_value(name, values, holds_tuples):
        shown = ", ".join(repr(v) if np.isscalar(v) else "..." for v in values)
        raise ValueError(
            f"The grid's {name} is a tuple, which could be one value or several. Write "
            f"[({shown})] for one setting, or [{shown}] for {len(values)}."
        )
    is_object = any(hasattr(values, method) for method in ("fit", "init"))  # Optimizers are tuples.
    is_plain = isinstance(values, str) or getattr(values, "ndim", 1) == 0
    if is_object or is_plain or not isinstance(values, Iterable):
        return [values]
    if isinstance(values, Sized):
        return cast(Collection[object], values)
    return list(itertools.islice(values, MAX_SETTINGS + 1))


def _could_be_one_value(name: str, values: tuple[object, ...], holds_tuples: bool) -> bool:
    """Whether a tuple looks like three counts, (init, apply), or a label with a method or task."""
    if name == "batch_size":
        return len(values) == 3 and all(isinstance(v, numbers.Real) for v in values)
    if holds_tuples:
        return not all(isinstance(value, tuple) for value in values)
    if name == "model":
        return len(values) == 2 and all(map(inspect.isroutine, values))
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


class _Labels:
    """Turns settings' values into cells. Objects that would read the same are numbered."""

    def __init__(self) -> None:
        self._namesakes: dict[str, dict[Hashable, int]] = {}

    def cell(self, key: str, value: object, takes_none: bool) -> str | float:
        """The value as a number or text."""
        if value is None:
            return "none" if takes_none else "default"
        if isinstance(value, np.generic | np.ndarray | jax.Array) and value.ndim == 0:
            value = value.item()
        if isinstance(value, str | int | float):
            return str(value) if isinstance(value, str) else value
        text = getattr(value, "__name__", None) or " ".join(repr(value).split())
        is_nameless = " at 0x" in text or text == "<lambda>" or isinstance(value, SplitProtocol)
        text = key if is_nameless else text
        namesakes = self._namesakes.setdefault(text, {})
        number = namesakes.setdefault(batching.identity(value), len(namesakes) + 1)
        return f"{text} {number}" if number > 1 or text == key else text
