"""What identifies a run: its recipe, data, protocol and seed, whatever grid it came in."""

import hashlib
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from rad_jax import checks
from rad_jax.fingerprints import Digester, digest
from rad_jax.protocols.task import Task, draw, key_of
from rad_jax.recipes import arguments, fingerprint
from rad_jax.sweeps.grid import Setting
from rad_jax.sweeps.records import Outputs

REVISION = 1
"""Raise it when a release changes what a run gives, so that older results aren't reused."""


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
    recipes = _numbers(fingerprint(setting.recipe, digester) for setting in settings)
    if digester.met_own_code:
        _forget_edited_code(settings, digester)

    config = jax.config.values
    randomness = config["jax_default_prng_impl"], config.get("jax_threefry_partitionable", True)
    context = digest((REVISION, checks.float_type().name, randomness))
    metrics = {name: digester(metric) for name, metric in outputs.metrics.items()}
    meanings = {"study": digest((context, keys, metrics))}

    def outside_grid(values: dict[str, Any]) -> str:
        return digester({k: v for k, v in values.items() if k not in keys and v is not None})

    for setting in settings:
        for key, cell in ({"method": None} | setting.cells).items():
            if (key == "method" or isinstance(cell, str)) and f"{key}={cell}" not in meanings:
                given = arguments(setting.recipe)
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


def _numbers(texts: Iterable[str]) -> np.ndarray:
    hashes = (hashlib.blake2b(text.encode(), digest_size=8).digest() for text in texts)
    return np.frombuffer(b"".join(hashes), "<u8")


_COMPILED: dict[Any, str] = {}


def _forget_edited_code(settings: Sequence[Setting], digester: Digester) -> None:
    """JAX caches a function's program by identity, and would miss a change to a global in it."""
    examples = {jax.tree.structure(setting.recipe): setting.recipe for setting in settings}
    now = {
        structure: digester([v for v in arguments(recipe).values() if not np.isscalar(v)])
        for structure, recipe in examples.items()
    }
    if not now.items() <= _COMPILED.items():
        jax.clear_caches()
        _COMPILED.update(now)
