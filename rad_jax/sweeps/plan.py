"""Cut seeds by settings into jobs that each fit in memory and share what they can."""

import math
import os
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax

from rad_jax import batching
from rad_jax.batching import Batch
from rad_jax.data import Data
from rad_jax.recipes import Recipe
from rad_jax.sweeps.grid import Setting

HOST_MEMORY = 1 << 30
"""The working memory, in bytes, that the jobs in flight on a CPU may share."""

BLOCKS_PER_JOB = 32


class Block(NamedTuple):
    """Settings that are fitted as one batch. The stack repeats its last recipe to fill up."""

    settings: list[int]
    recipes: Recipe


class Family(NamedTuple):
    """Settings with one task, structure and model: they share splits, preparation and programs."""

    task: Any
    recipes: dict[int, Recipe]


class Job(NamedTuple):
    """Blocks to fit on the splits of some seeds, given by their positions in the sweep."""

    task: Any
    recipe: Recipe
    batch: Batch
    seeds: range
    blocks: list[Block]


def families(settings: Sequence[Setting]) -> list[Family]:
    """Group the settings of a grid."""
    found: dict[Any, Family] = {}
    recipes = batching.with_common_losses([setting.recipe for setting in settings])
    for index, (setting, recipe) in enumerate(zip(settings, recipes, strict=True)):
        key = id(setting.task), jax.tree.structure(recipe), batching.batch_key(recipe.model)
        found.setdefault(key, Family(setting.task, {})).recipes[index] = recipe
    return list(found.values())


def jobs(family: Family, sample: Data, seeds: int) -> tuple[list[Job], int]:
    """A family's jobs, and how many may run at once, given the training data of one split."""
    batchable = defaultdict(list)
    for index, recipe in family.recipes.items():
        batchable[batching.batch_key(recipe)].append(index)

    workers, memory = _resources(recipe.solver.split_bytes(recipe, sample))
    wanted = Batch(seeds, max(map(len, batchable.values())))
    batch = recipe.solver.batch(recipe, sample, wanted, memory // workers)
    # Equal shares leave the least padding.
    batch = batch._replace(seeds=math.ceil(seeds / math.ceil(seeds / batch.seeds)))

    blocks = []
    for indices in batchable.values():
        for members in _pieces(indices, batch.settings):
            filled = [family.recipes[index] for index in padded(members, batch.settings)]
            recipes = batching.stack_batch(filled) if batch.settings > 1 else filled[0]
            blocks.append(Block(members, jax.device_put(recipes)))

    seed_ranges = _pieces(range(seeds), batch.seeds)
    per_job = min(BLOCKS_PER_JOB, math.ceil(len(blocks) * len(seed_ranges) / workers))
    return [
        Job(family.task, recipe, batch, some_seeds, some_blocks)
        for some_seeds in seed_ranges
        for some_blocks in _pieces(blocks, per_job)
    ], workers


def padded(items: Sequence[Any], size: int) -> list[Any]:
    """`items`, with the last repeated up to `size`."""
    return [*items, *[items[-1]] * (size - len(items))]


def _pieces(items: Any, size: int) -> list[Any]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def _resources(split_bytes: int) -> tuple[int, int]:
    """The number of threads to run jobs on, and the bytes that they may use in all."""
    device = jax.local_devices()[0]
    if device.platform != "cpu":
        return 1, (device.memory_stats() or {}).get("bytes_limit", 4 * HOST_MEMORY) // 4
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(1, min(cores or 1, HOST_MEMORY // (2 * split_bytes))), HOST_MEMORY
