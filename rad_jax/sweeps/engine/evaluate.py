"""Fit and test one wave of jobs."""

import itertools
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rad_jax import metrics
from rad_jax.core.status import Status
from rad_jax.fitted import Fitted, predict
from rad_jax.protocols.task import draw, key_of
from rad_jax.recipes.behaviours import stamped
from rad_jax.runtime.batching import Batch
from rad_jax.runtime.devices import on_cpu
from rad_jax.solvers.watch import Watch
from rad_jax.sweeps.engine.plan import Block, Family, Job, padded
from rad_jax.sweeps.grid import Setting
from rad_jax.sweeps.records import Chunk, Outputs

_USABLE = np.array([status.usable for status in Status])


class Piece(NamedTuple):
    """One batch's results, flat. Padding is run -1."""

    runs: np.ndarray
    columns: list[np.ndarray]
    kept: dict[int, dict[str, Any]]


def join(pieces: Sequence[Piece]) -> Chunk:
    """Pieces as one chunk, with no padding, and no metrics for runs that failed."""
    runs = np.concatenate([piece.runs for piece in pieces])
    columns = zip(*(piece.columns for piece in pieces), strict=True)
    values = np.stack([np.concatenate(column, dtype=float) for column in columns], 1)[runs >= 0]
    usable = _USABLE[values[:, 0].astype(int)]
    values[usable & np.isnan(values[:, 3]), 0] = Status.DIVERGED
    values[~usable, 3:] = np.nan
    kept = {run: things for piece in pieces for run, things in piece.kept.items()}
    return Chunk(runs[runs >= 0], values, kept)


class Prepared(NamedTuple):
    """One seed's split, ready for any setting of a family."""

    train: Any
    test: tuple[Any, Array]
    """The model's features, and the test rows."""
    is_anomaly: np.ndarray
    columns: Any
    brightness: np.float32 | None


@dataclass(frozen=True)
class Evaluator:
    """Runs the jobs of one family."""

    family: Family
    settings: Sequence[Setting]
    seeds: Sequence[int]
    outputs: Outputs
    watch: Watch

    def run(self, wave: list[Job], batch: Batch) -> Iterator[Piece]:
        """The results of a wave, a batch at a time."""
        positions = dict.fromkeys(position for job in wave for position in job.seeds)
        splits = {position: self._prepare(self.seeds[position]) for position in positions}
        if len(splits) == 1 or len({_shapes(split) for split in splits.values()}) == 1:
            yield from self._batches(wave, batch, splits)
            return
        for job in wave:  # A user's task may give each seed its own shapes.
            for position in job.seeds:
                alone = Job([position], job.blocks)
                yield from self._batches([alone], Batch(1, batch.settings), splits)

    def _prepare(self, seed: int) -> Prepared:
        recipe, key = self.family.recipe, key_of(seed)
        split, columns = draw(self.family.task, key, recipe.columns)
        features, train = recipe.solver.prepare(recipe, split.train, key)
        brightness = split.train.brightness() if "model" in self.outputs.keep else None
        return Prepared(
            train, (features, split.x_test), np.asarray(split.is_anomaly), columns, brightness
        )

    def _batches(
        self, wave: list[Job], batch: Batch, splits: dict[int, Prepared]
    ) -> Iterator[Piece]:
        def dealt(hands: list[Any]) -> Any:
            return batch.team.deal(padded(hands, batch.shape[0])) if batch.team else hands[0]

        by_device = [[splits[seed] for seed in padded(job.seeds, batch.seeds)] for job in wave]
        train, test = dealt(
            [_stack([s[:2] for s in its]) if batch.seeds > 1 else its[0][:2] for its in by_device]
        )
        lanes = [split for its in padded(by_device, batch.shape[0]) for split in its]
        truth = np.stack([split.is_anomaly for split in lanes])
        one_class = (truth == truth[:, :1]).all(1).repeat(batch.settings)

        def start(blocks: Sequence[Block | None]) -> tuple[Any, ...]:
            self.watch.check()
            spare = next(filter(None, blocks))
            recipes = dealt([(block or spare).recipes for block in blocks])
            params, report = self.family.recipe.solver.solve(recipes, train, batch, self.watch)
            return blocks, params, report, predict(recipes, test, params, batch)

        started = map(start, itertools.zip_longest(*(job.blocks for job in wave)))
        for group in _quick_groups(started):
            # One call ranks them all, as on small tables a call costs more than a fit.
            together = group[0][-1]
            if len(group) > 1:
                together = np.hstack([np.asarray(one[-1]).reshape(len(truth), -1) for one in group])
            found = np.asarray(list(metrics.summarize(together, truth).values()))
            found = found.reshape(2, len(truth), len(group), -1)
            for place, (blocks, params, report, scores) in enumerate(group):
                reported = report.status, report.objective, report.steps
                columns = [np.asarray(part).ravel() for part in (*reported, *found[:, :, place])]
                if (columns[3] == 0.5).any():
                    columns[0] = _with_collapses(columns[0], scores)
                if one_class.any():
                    ended = one_class & _USABLE[columns[0]]
                    columns[0] = np.where(ended, Status.ONE_CLASS_TEST, columns[0])
                piece = Piece(self._numbers(wave, blocks, batch), columns, {})
                if self.outputs.metrics or self.outputs.keep:
                    self._add_outputs(piece, batch, lanes, scores, (params, report))
                yield piece

    def _numbers(self, wave: list[Job], blocks: Sequence[Block | None], batch: Batch) -> np.ndarray:
        runs = np.full(batch.shape, -1)
        for places, job, block in zip(runs, wave, blocks, strict=False):
            if block is not None:
                numbers = np.add.outer(job.seeds, block.settings * len(self.seeds))
                places[: len(job.seeds), : len(block.settings)] = numbers
        return runs.ravel()

    def _add_outputs(
        self, piece: Piece, batch: Batch, lanes: list[Prepared], scores: Any, solved: Any
    ) -> None:
        """Add the user's metrics to a piece, and what is to be kept."""
        own = np.full((len(self.outputs.metrics), len(piece.runs)), np.nan)
        piece.columns.extend(own)
        scores = np.asarray(scores).reshape(len(piece.runs), -1)
        if {"model", "history"}.intersection(self.outputs.keep):
            solved = jax.device_get(solved)
        for lane in np.flatnonzero(piece.runs >= 0):
            run, split = int(piece.runs[lane]), lanes[lane // batch.settings]
            if _USABLE[piece.columns[0][lane]] and not np.isnan(piece.columns[3][lane]):
                for row, (name, metric) in zip(own, self.outputs.metrics.items(), strict=True):
                    value = metric(scores[lane].copy(), split.is_anomaly.copy())
                    if np.ndim(value) or value is None:
                        raise TypeError(f"The metric {name!r} must return one number.")
                    row[lane] = value
            for what in self.outputs.keep:
                thing: Any = scores[lane].copy(), split.is_anomaly
                if what == "history":
                    thing = _lane(solved[1].history, batch, lane)
                elif what == "model":
                    recipe, (features, rows) = self.settings[run // len(self.seeds)][0], split.test
                    params, report = _lane(solved, batch, lane)
                    recipe = stamped(recipe, self.family.recipe._stamp)
                    described = rows.shape[1:], split.columns, split.brightness
                    thing = Fitted(recipe, features, params, report, *described)
                piece.kept.setdefault(run, {})[what] = thing


def _with_collapses(statuses: np.ndarray, scores: Array) -> np.ndarray:
    """Any model has collapsed if it scores all test rows alike, as a dead network does."""
    by_run = np.asarray(scores).reshape(len(statuses), -1)
    is_constant = (by_run == by_run[:, :1]).all(1)
    return np.where(is_constant & _USABLE[statuses], Status.COLLAPSED, statuses)


def _quick_groups(started: Iterator[Any]) -> Iterator[list[Any]]:
    """Batches that start within a moment of each other, and whose scores are few."""
    group, since = [], time.monotonic()
    for one in started:
        group.append(one)
        if time.monotonic() - since > 0.02 or len(group) * one[-1].size > 1 << 16 or not on_cpu():
            yield group
            group, since = [], time.monotonic()
    if group:
        yield group


def _lane(tree: Any, batch: Batch, lane: Any) -> Any:
    """One run's part of a batch's result."""
    places = zip(np.unravel_index(lane, batch.shape), batch.shape, strict=True)
    index = tuple(place for place, size in places if size > 1)
    return jax.tree.map(lambda leaf: leaf[(*index, ...)].copy(), tree) if index else tree


def _shapes(split: Prepared) -> tuple[Any, ...]:
    leaves, structure = jax.tree.flatten(split[:3])
    return structure, *map(np.shape, leaves)


@jax.jit
def _stack(trees: list[Any]) -> Any:
    return jax.tree.map(lambda *leaves: jnp.stack(leaves), *trees)
