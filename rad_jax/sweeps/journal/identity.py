"""What identifies a run: its recipe, data, protocol and seed, whatever grid it came in."""

import functools
import hashlib
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from rad_jax.core import checks
from rad_jax.core.data import Split
from rad_jax.io.fingerprints import Digester, digest, library_digest
from rad_jax.protocols.task import Task, draw, key_of
from rad_jax.recipes import behaviours
from rad_jax.recipes.recipe import arguments, fingerprint
from rad_jax.sweeps.grid import Setting
from rad_jax.sweeps.journal import probes
from rad_jax.sweeps.records import Outputs


class Manifest(NamedTuple):
    """One call of `sweep`: the layout of its table, and the identity of each run in it."""

    cells: list[dict[str, Any]]
    task_keys: list[str]
    """The grid keys that change the splits."""
    seeds: list[int]
    metrics: dict[str, str]
    """The digest of each of the user's metrics."""
    meanings: dict[str, str]
    """What its labels stand for. Calls that agree on them are parts of one study."""
    recipes: np.ndarray
    """(settings,): a number for each recipe."""
    tasks: np.ndarray
    """(settings,): each setting's row in `splits`."""
    splits: np.ndarray
    """(tasks, seeds): a number for each split and its seed."""

    @property
    def runs(self) -> np.ndarray:
        """(settings, seeds): a 64-bit number for each run."""
        return self.recipes[:, None] ^ self.splits[self.tasks]


def task_numbers(settings: Sequence[Setting]) -> np.ndarray:
    """A number for each setting, which is equal where they meet the same splits."""
    numbers: dict[int, int] = {}
    return np.array([numbers.setdefault(id(s.task), len(numbers)) for s in settings])


def manifest(settings: Sequence[Setting], seeds: Sequence[int], outputs: Outputs) -> Manifest:
    """Identify the runs of a sweep."""
    digester, keys = Digester(), sorted(settings[0].cells)
    own_code = _OwnCode()
    recipes = _numbers(fingerprint(own_code.arguments(setting), digester) for setting in settings)

    config = jax.config.values
    randomness = config["jax_default_prng_impl"], config.get("jax_threefry_partitionable", True)
    context = digest((library_digest(), checks.float_type().name, randomness))
    first_split = functools.partial(own_code.first_split, settings[0].task)
    metrics = {
        name: digester((metric, probes.of_metric(metric, first_split)))
        for name, metric in outputs.metrics.items()
    }
    meanings = {"study": digest((context, keys, metrics))}

    def outside_grid(values: dict[str, Any]) -> str:
        return digester({k: v for k, v in values.items() if k not in keys and v is not None})

    for setting in settings:
        for key, cell in ({"method": None} | setting.cells).items():
            if (key == "method" or isinstance(cell, str)) and f"{key}={cell}" not in meanings:
                given = own_code.arguments(setting)
                meaning = outside_grid(given) if key == "method" else digester(given.get(key))
                meanings[f"{key}={cell}"] = meaning

    splits, task_keys = [], {"task"}
    for setting in {id(setting.task): setting for setting in settings}.values():
        task, label = setting.task, f"data={setting.cells.get('task')}"
        if isinstance(task, Task):
            meanings[label], whole = outside_grid(vars(task)), digester(task)
            task_keys.update(vars(task))
            splits.append(_numbers(f"{context} {whole} {seed}" for seed in seeds))
        else:  # There is no telling what a function reads, so its splits themselves are digested.
            drawn = {seed: digest(draw(task, key_of(seed))) for seed in {0, *seeds}}
            meanings |= {label: drawn[0]} | {f"{label} {seed}": drawn[seed] for seed in seeds}
            splits.append(_numbers(f"{context} {drawn[seed]} {seed}" for seed in seeds))
    return Manifest(
        [setting.cells for setting in settings],
        sorted(task_keys.intersection(keys)),
        list(seeds),
        metrics,
        meanings,
        recipes,
        task_numbers(settings),
        np.stack(splits),
    )


class _OwnCode:
    """Finds what the user's own parts do, each once."""

    def __init__(self) -> None:
        self._tracer = behaviours.Tracer()
        self._probed: dict[tuple[int, str | None, int], str | None] = {}
        self._last_split: tuple[object, Split] | None = None

    def first_split(self, task: Callable[[Array], Split]) -> Split:
        """Seed 0's split, whichever seeds are asked for, so that more seeds reuse the old runs."""
        if self._last_split is None or self._last_split[0] is not task:
            self._last_split = task, draw(task, key_of(0))[0]
        return self._last_split[1]

    def arguments(self, setting: Setting) -> dict[str, object]:
        """A setting's `arguments`, with what the user's code does in place of that code."""
        recipe, task, given = setting.recipe, setting.task, arguments(setting.recipe)
        if "estimator" in given:
            key = id(given["estimator"]), given["rows"], id(task)
            if key not in self._probed:
                (digester := Digester())(given["estimator"])
                split = functools.partial(self.first_split, task)
                self._probed[key] = (
                    probes.of_estimator(recipe, split) if digester.met_own_code else None
                )
            return given | {"probe": self._probed[key]}
        own = behaviours.own_parts(recipe)
        if not own:
            return given
        data = None if own.keys() == {"loss"} else self.first_split(task).train
        return given | self._tracer.of_recipe(recipe, data)


def _numbers(texts: Iterable[str]) -> np.ndarray:
    hashes = (hashlib.blake2b(text.encode(), digest_size=8).digest() for text in texts)
    return np.frombuffer(b"".join(hashes), "<u8")
