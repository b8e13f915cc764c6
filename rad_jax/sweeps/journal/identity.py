"""What identifies a run: its recipe, data, protocol and seed, whatever grid it came in."""

import functools
import hashlib
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import jax
import numpy as np

from rad_jax.core import checks
from rad_jax.core.interfaces import Task
from rad_jax.core.splits import Split
from rad_jax.io.fingerprints import Digester, digest, library_digest
from rad_jax.protocols.task import key_of
from rad_jax.recipes import behaviours
from rad_jax.recipes.identity import arguments, fingerprint
from rad_jax.sweeps.grid import Setting
from rad_jax.sweeps.journal import probes
from rad_jax.sweeps.records import Cells, Outputs

_PROBED_SCORES = "<scores>"
"""Where a baseline's or a method's arguments hold its scores after a small fit."""


class Manifest(NamedTuple):
    """One call of `sweep`: the layout of its table, and the identity of each run in it."""

    cells: list[Cells]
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

    def outside_grid(values: dict[str, object]) -> str:
        return digester(
            {k: v for k, v in values.items() if k not in (*keys, _PROBED_SCORES) and v is not None}
        )

    for setting in settings:
        if setting.recipe.model.is_on_host:  # These scores vary with the setting and the task.
            scores = own_code.arguments(setting)[_PROBED_SCORES]
            meanings[f"scores at {sorted(setting.cells.items())}"] = digester(scores)
        for key, cell in ({"method": None} | setting.cells).items():
            if (key == "method" or isinstance(cell, str)) and f"{key}={cell}" not in meanings:
                given = own_code.arguments(setting)
                meaning = outside_grid(given) if key == "method" else digester(given.get(key))
                meanings[f"{key}={cell}"] = meaning

    splits, task_keys = [], {"task"}
    for setting in {id(setting.task): setting for setting in settings}.values():
        task, label = setting.task, f"data={setting.cells.get('task')}"
        task_keys.update(task.settings)
        if task.is_uniform:
            meanings[label], whole = outside_grid(vars(task)), digester(task)
            splits.append(_numbers(f"{context} {whole} {seed}" for seed in seeds))
        else:  # There is no telling what a function reads, so its splits themselves are digested.
            drawn = {seed: digest(_checked_split(task, seed)) for seed in {0, *seeds}}
            label += "".join(f" {k}={setting.cells[k]!r}" for k in keys if k in task.settings)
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
        self._prober, self._probed = probes.HostProber(), dict[int, probes.HostCode]()
        self._last_split: tuple[object, Split] | None = None

    def first_split(self, task: Task) -> Split:
        """Seed 0's split, whichever seeds are asked for, so that more seeds reuse the old runs."""
        if self._last_split is None or self._last_split[0] is not task:
            self._last_split = task, _checked_split(task, 0)
        return self._last_split[1]

    def arguments(self, setting: Setting) -> dict[str, object]:
        """A setting's `arguments`, with what the user's code does in place of that code."""
        recipe, task, given = setting.recipe, setting.task, arguments(setting.recipe)
        if recipe.model.is_on_host:
            if id(setting) not in self._probed:
                self._probed[id(setting)] = self._prober(
                    recipe, functools.partial(self.first_split, task)
                )
            code, scores = self._probed[id(setting)]
            return given | {"<code>": code, _PROBED_SCORES: scores}
        own = behaviours.own_parts(recipe)
        if not own:
            return given
        data = None if own.keys() == {"loss"} else self.first_split(task).train
        return given | self._tracer.of_recipe(recipe, data)


def _checked_split(task: Task, seed: int) -> Split:
    split = task(key_of(seed))
    return split if task.is_uniform else split.checked(lazily=True)


def _numbers(texts: Iterable[str]) -> np.ndarray:
    hashes = (hashlib.blake2b(text.encode(), digest_size=8).digest() for text in texts)
    return np.frombuffer(b"".join(hashes), "<u8")
