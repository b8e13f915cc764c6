"""Cut the missing runs into jobs that each fit in memory and share what they can."""

import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

import jax
import numpy as np

from rad_jax.core.data import Data
from rad_jax.core.interfaces import Task
from rad_jax.recipes.recipe import Recipe
from rad_jax.recipes.stacking import with_common_losses
from rad_jax.runtime import batching
from rad_jax.runtime.batching import Batch
from rad_jax.runtime.devices import DeviceMesh, cores
from rad_jax.sweeps.grid import Setting

T = TypeVar("T")

HOST_MEMORY = 1 << 30
"""The default budget of a CPU, in bytes. An accelerator's is a quarter of its memory."""

BLOCKS_PER_JOB = 32
"""A job prepares its splits once for up to this many blocks, and is short enough to share out."""
FEW_SETTINGS = 8
"""A batch of up to this many settings is never narrowed to suit what is left to run."""


class Block(NamedTuple):
    """Settings that are fitted as one batch. The stack repeats its last recipe to fill up."""

    settings: np.ndarray
    recipes: Recipe


class Family(NamedTuple):
    """Settings with one task, structure and model: they share splits, preparation and programs."""

    task: Task
    recipes: dict[int, Recipe]

    @property
    def recipe(self) -> Recipe:
        """Any one of the recipes."""
        return next(iter(self.recipes.values()))


class Job(NamedTuple):
    """Blocks to fit on the splits of some seeds, given by their positions in the sweep."""

    seeds: list[int]
    blocks: list[Block]


class Pace(NamedTuple):
    """How much runs at once: a batch on each of some threads, which may wake LAPACK's own."""

    batch: Batch
    workers: int
    calls_lapack: bool = False

    def halved(self) -> "Pace | None":
        """About half as much, unless this is one run at a time."""
        for name in ("seeds", "settings"):
            if (size := getattr(self.batch, name)) > 1:
                return self._replace(batch=self.batch._replace(**{name: math.ceil(size / 2)}))
        return self._replace(workers=self.workers // 2) if self.workers > 1 else None


def families(settings: Sequence[Setting]) -> list[Family]:
    """Group the settings of a grid."""
    found: dict[Hashable, Family] = {}
    recipes = with_common_losses([setting.recipe for setting in settings])
    for index, (setting, recipe) in enumerate(zip(settings, recipes, strict=True)):
        key = id(setting.task), jax.tree.structure(recipe), batching.batch_key(recipe.model)
        found.setdefault(key, Family(setting.task, {})).recipes[index] = recipe
    return list(found.values())


class Planner:
    """Plans one family, given a mask of the runs to do, of shape (settings, seeds)."""

    def __init__(self, family: Family, todo: np.ndarray) -> None:
        self.family, self.todo = family, todo
        batchable = defaultdict(list)
        for index, recipe in family.recipes.items():
            batchable[batching.batch_key(recipe)].append(index)
        self.batchable = [np.array(indices) for indices in batchable.values()]

    def _rectangles(self) -> Iterator[tuple[list[int], list[np.ndarray]]]:
        """Seeds that lack the same settings, and those settings in batchable groups."""
        lacking = defaultdict(list)
        for seed, mask in enumerate(np.packbits(self.todo[list(self.family.recipes)].T, 1)):
            lacking[mask.tobytes()].append(seed)
        for mask, seeds in lacking.items():
            if any(mask):
                groups = [group[self.todo[group, seeds[0]]] for group in self.batchable]
                yield seeds, [group for group in groups if len(group)]

    def pace(self, sample: Data, devices: Sequence[jax.Device], memory: int | None) -> Pace:
        """The pace that suits a budget for each device, given the training data of one split."""
        recipe = self.family.recipe
        seeds, groups = max(self._rectangles(), key=lambda r: len(r[0]) * sum(map(len, r[1])))
        demands = recipe.solver.demands(recipe, sample)
        devices = devices[: 1 if demands.one_device else len(seeds) * sum(map(len, groups))]
        workers, memory = _resources(devices, demands.split_bytes, memory)
        workers = 1 if demands.one_thread else workers
        # Devices share out the seeds first. A small batch keeps the width that it would have had
        # in the whole grid, so that a resumed sweep rounds as an unbroken one does.
        settings = math.ceil(max(map(len, groups)) / max(1, len(devices) // len(seeds)))
        settings = max(settings, min(FEW_SETTINGS, max(map(len, self.batchable))))
        each = math.ceil(len(seeds) / len(devices))
        batch = recipe.solver.batch(recipe, sample, Batch(each, settings), memory // workers)
        equal_shares = math.ceil(each / math.ceil(each / batch.seeds))  # They need least padding.
        mesh = DeviceMesh(tuple(devices)) if len(devices) > 1 else None
        return Pace(Batch(equal_shares, batch.settings, mesh), workers, demands.calls_lapack)

    def waves(self, pace: Pace) -> Iterator[list[Job]]:
        """Lists of jobs that run side by side, at most one a device."""
        jobs = self._jobs(pace)
        while wave := list(itertools.islice(jobs, pace.batch.shape[0])):
            yield wave

    def _jobs(self, pace: Pace) -> Iterator[Job]:
        devices, seeds_at_once, width = pace.batch.shape

        @functools.cache
        def block(*members: int) -> Block:
            filled = [self.family.recipes[index] for index in padded(members, width)]
            recipes = batching.stack_batch(filled) if width > 1 else filled[0]
            return Block(np.array(members), jax.device_put(recipes))

        for seeds, groups in list(self._rectangles()):
            blocks = [block(*some) for group in groups for some in _pieces(group.tolist(), width)]
            count = len(blocks) * math.ceil(len(seeds) / seeds_at_once)
            per_job = min(BLOCKS_PER_JOB, math.ceil(count / (pace.workers * devices)))
            for some_blocks in _pieces(blocks, per_job):
                for some_seeds in _pieces(seeds, seeds_at_once):
                    yield Job(some_seeds, some_blocks)


def padded(items: Sequence[T], size: int) -> list[T]:
    """`items`, with the last repeated up to `size`."""
    return [*items, *[items[-1]] * (size - len(items))]


def _pieces(items: list[T], size: int) -> Iterable[list[T]]:
    return (items[start : start + size] for start in range(0, len(items), size))


def _resources(
    devices: Sequence[jax.Device], split_bytes: int, memory: int | None
) -> tuple[int, int]:
    """The number of threads to run jobs on, and the bytes that they may use on each device."""
    if devices[0].platform != "cpu":
        limit = (devices[0].memory_stats() or {}).get("bytes_limit", 4 * HOST_MEMORY)
        return 1, memory or limit // 4
    memory = memory or HOST_MEMORY // len(devices)
    return max(1, min(cores(), memory // (2 * split_bytes))), memory
