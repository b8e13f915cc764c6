"""Fit and test one wave of jobs."""

import itertools
import time
import traceback
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rad_jax import metrics
from rad_jax.core.arrays import Columns, PyTree, Values
from rad_jax.core.interfaces import Report
from rad_jax.core.status import Status
from rad_jax.fitted import Fitted, predict
from rad_jax.protocols.task import key_of
from rad_jax.recipes.behaviours import stamped
from rad_jax.runtime import programs
from rad_jax.runtime.batching import Batch
from rad_jax.runtime.devices import is_out_of_memory, on_cpu
from rad_jax.runtime.watch import Watch
from rad_jax.solvers.external.host import report_of
from rad_jax.sweeps.engine.plan import Block, Family, Job, padded
from rad_jax.sweeps.engine.splits import draw
from rad_jax.sweeps.grid import Setting
from rad_jax.sweeps.records import METRICS, REPORTED, Chunk, Kept, Metric, Outputs

T = TypeVar("T")

_STATUS, _AUROC = REPORTED.index("status"), len(REPORTED)
"""The places of two of a chunk's columns. All from the AUROC on are metrics."""
_USABLE = np.array([status.usable for status in Status])


class Piece(NamedTuple):
    """One batch's results, flat.

    Attributes:
        runs: Each lane's run, or -1 for padding.
        columns: Each of a chunk's columns, with one value a lane.
        kept: What is kept of each run.
        errors: What any of the runs raised.
    """

    runs: np.ndarray
    columns: list[np.ndarray]
    kept: dict[int, Kept]
    errors: dict[int, Exception]


def join(pieces: Sequence[Piece]) -> Chunk:
    """Pieces as one chunk, with no padding, and no metrics for runs that failed."""
    runs = np.concatenate([piece.runs for piece in pieces])
    columns = zip(*(piece.columns for piece in pieces), strict=True)
    values = np.stack([np.concatenate(column, dtype=float) for column in columns], 1)[runs >= 0]
    usable = _USABLE[values[:, _STATUS].astype(int)]
    values[usable & np.isnan(values[:, _AUROC]), _STATUS] = Status.DIVERGED
    values[~usable, _AUROC:] = np.nan
    kept = {run: things for piece in pieces for run, things in piece.kept.items()}
    errors = {run: error for piece in pieces for run, error in piece.errors.items()}
    return Chunk(runs[runs >= 0], values, kept, errors)


class PreparedSplit(NamedTuple):
    """One seed's split, ready for any setting of a family.

    Attributes:
        train: What the solver prepared.
        test: What the model keeps of the training rows, and the test rows.
        is_anomaly: The truth about those.
        columns, brightness: As in `Fitted`.
    """

    train: PyTree
    test: tuple[PyTree, Array]
    is_anomaly: np.ndarray
    columns: Columns
    brightness: np.float32 | None


class _Solved(NamedTuple):
    """One batch that has been started: a block for each device, and what comes of them."""

    blocks: Sequence[Block | None]
    params: PyTree
    report: Report
    scores: Values
    error: Exception | None = None


@dataclass(frozen=True)
class Evaluator:
    """Runs the jobs of one family. A lane is one run's place in a batch."""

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

    def _prepare(self, seed: int) -> PreparedSplit:
        recipe, key = self.family.recipe, key_of(seed)
        split, columns = draw(self.family.task, recipe, key)
        features, train = recipe.solver.prepare(recipe, split.train, key)
        brightness = split.train.brightness() if "model" in self.outputs.keep else None
        test, truth = (features, split.x_test), np.asarray(split.is_anomaly)
        return PreparedSplit(train, test, truth, columns, brightness)

    def _batches(
        self, wave: list[Job], batch: Batch, splits: dict[int, PreparedSplit]
    ) -> Iterator[Piece]:
        by_device = [[splits[seed] for seed in padded(job.seeds, batch.seeds)] for job in wave]
        inputs = [[(split.train, split.test) for split in its] for its in by_device]
        train, test = _sharded(
            [_stack(its) if batch.seeds > 1 else its[0] for its in inputs], batch
        )
        by_seed = [split for its in padded(by_device, batch.shape[0]) for split in its]
        truth = np.stack([split.is_anomaly for split in by_seed])
        has_one_class = (truth == truth[:, :1]).all(1).repeat(batch.settings)

        rounds = itertools.zip_longest(*(job.blocks for job in wave))
        for group in _quick_groups(self._solve(blocks, train, test, batch) for blocks in rounds):
            for solved, found in zip(group, _metrics(group, truth), strict=True):
                reported = solved.report.status, solved.report.objective, solved.report.steps
                status, objective, steps = (np.asarray(part).ravel() for part in reported)
                auroc, average_precision = found.reshape(len(METRICS), -1)
                if (auroc == 0.5).any():
                    status = _with_collapses(status, solved.scores)
                if has_one_class.any():
                    status = np.where(
                        has_one_class & _USABLE[status], Status.ONE_CLASS_TEST, status
                    )
                runs = self._numbers(wave, solved.blocks, batch)
                errors = {int(runs[0]): solved.error} if solved.error else {}
                piece = Piece(
                    runs, [status, objective, steps, auroc, average_precision], {}, errors
                )
                if self.outputs.metrics or self.outputs.keep:
                    self._add_outputs(piece, batch, by_seed, solved)
                yield piece

    def _solve(
        self, blocks: Sequence[Block | None], train: PyTree, test: PyTree, batch: Batch
    ) -> _Solved:
        """Start one batch. A device with no block of its own repeats another's."""
        self.watch.check()
        spare, recipe = next(filter(None, blocks)), self.family.recipe
        recipes = _sharded([(block or spare).recipes for block in blocks], batch)
        try:
            params, report = recipe.solver.solve(recipes, train, batch, self.watch)
            return _Solved(blocks, params, report, predict(recipes, test, params, batch))
        except Exception as error:
            # Compiled code fails alike for every run, but Python can fail on one split alone.
            if not recipe.model.is_on_host or is_out_of_memory(error):
                raise
            traceback.clear_frames(error.__traceback__)  # They would hold the run's arrays.
            no_scores = np.full(len(test[1]), np.nan)
            return _Solved(blocks, None, report_of(Status.ERROR), no_scores, error)

    def _numbers(self, wave: list[Job], blocks: Sequence[Block | None], batch: Batch) -> np.ndarray:
        runs = np.full(batch.shape, -1)
        for places, job, block in zip(runs, wave, blocks, strict=False):
            if block is not None:
                numbers = np.add.outer(job.seeds, block.settings * len(self.seeds))
                places[: len(job.seeds), : len(block.settings)] = numbers
        return runs.ravel()

    def _add_outputs(
        self, piece: Piece, batch: Batch, by_seed: list[PreparedSplit], solved: _Solved
    ) -> None:
        """Add the user's metrics to a piece, and what is to be kept."""
        own = np.full((len(self.outputs.metrics), len(piece.runs)), np.nan)
        piece.columns.extend(own)
        scores = np.asarray(solved.scores).reshape(len(piece.runs), -1)
        if {"model", "history"}.intersection(self.outputs.keep):
            params, report = jax.device_get((solved.params, solved.report))
            solved = solved._replace(params=params, report=report)
        is_scored = _USABLE[piece.columns[_STATUS]] & ~np.isnan(piece.columns[_AUROC])
        for lane in np.flatnonzero(piece.runs >= 0).tolist():
            run, split = int(piece.runs[lane]), by_seed[lane // batch.settings]
            if is_scored[lane]:
                for row, (name, metric) in zip(own, self.outputs.metrics.items(), strict=True):
                    row[lane] = _own_metric(name, metric, scores[lane], split.is_anomaly)
            for what in self.outputs.keep:
                thing: object
                if solved.error:
                    thing = None
                elif what == "scores":
                    thing = scores[lane].copy(), split.is_anomaly
                elif what == "history":
                    thing = _lane(solved.report.history, batch, lane)
                else:
                    thing = self._model(
                        run, split, *_lane((solved.params, solved.report), batch, lane)
                    )
                piece.kept.setdefault(run, {})[what] = thing

    def _model(self, run: int, split: PreparedSplit, params: PyTree, report: Report) -> Fitted:
        recipe = stamped(self.settings[run // len(self.seeds)].recipe, self.family.recipe.stamp)
        features, rows = split.test
        return Fitted(
            recipe, features, params, report, rows.shape[1:], split.columns, split.brightness
        )


def _own_metric(name: str, metric: Metric, scores: np.ndarray, is_anomaly: np.ndarray) -> float:
    try:
        value = metric(scores.copy(), is_anomaly.copy())
    except Exception as error:
        error.add_note(f"The metric {name!r} is called with (scores, is_anomaly), in that order.")
        raise
    if value is None or np.ndim(cast(float, value)):
        raise TypeError(f"The metric {name!r} must return one number.")
    return float(value)


def _sharded(by_device: list[T], batch: Batch) -> T:
    """One pytree for the whole batch, from one for each device that has work."""
    return (
        batch.mesh.stack_shards(padded(by_device, batch.shape[0])) if batch.mesh else by_device[0]
    )


def _metrics(group: list[_Solved], truth: np.ndarray) -> np.ndarray:
    """Shape (batches, metrics, splits, settings), in one call: on small tables, a call costs more
    than a fit."""
    scores = group[0].scores
    if len(group) > 1:
        scores = np.hstack([np.asarray(one.scores).reshape(len(truth), -1) for one in group])
    found = np.asarray(list(metrics.summarize(scores, truth).values()))
    return np.moveaxis(found.reshape(len(METRICS), len(truth), len(group), -1), 2, 0)


def _with_collapses(statuses: np.ndarray, scores: Values) -> np.ndarray:
    """Any model has collapsed if it scores all test rows alike, as a dead network does."""
    by_run = np.asarray(scores).reshape(len(statuses), -1)
    is_constant = (by_run == by_run[:, :1]).all(1)
    return np.where(is_constant & _USABLE[statuses], Status.COLLAPSED, statuses)


def _quick_groups(started: Iterator[_Solved]) -> Iterator[list[_Solved]]:
    """Batches that start within a moment of each other, and whose scores are few."""
    group, since = [], time.monotonic()
    for one in started:
        group.append(one)
        if (
            time.monotonic() - since > 0.02
            or len(group) * one.scores.size > 1 << 16
            or not on_cpu()
        ):
            yield group
            group, since = [], time.monotonic()
    if group:
        yield group


def _lane(tree: T, batch: Batch, lane: int) -> T:
    """One run's part of a batch's result."""
    places = zip(np.unravel_index(lane, batch.shape), batch.shape, strict=True)
    index = tuple(place for place, size in places if size > 1)
    return jax.tree.map(lambda leaf: leaf[(*index, ...)].copy(), tree) if index else tree


def _shapes(split: PreparedSplit) -> Hashable:
    leaves, structure = jax.tree.flatten((split.train, split.test, split.is_anomaly))
    return structure, *map(np.shape, leaves)


@programs.jit
def _stack(trees: list[T]) -> T:
    return jax.tree.map(lambda *leaves: jnp.stack(leaves), *trees)
