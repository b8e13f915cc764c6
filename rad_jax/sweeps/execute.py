"""Run a sweep's jobs."""

import functools
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rad_jax import metrics, programs
from rad_jax.data import Split
from rad_jax.fitting import predict
from rad_jax.protocols.task import Task
from rad_jax.recipes import Recipe
from rad_jax.status import Status
from rad_jax.sweeps import plan
from rad_jax.sweeps.grid import Grid, expand, parse_seeds
from rad_jax.sweeps.result import SweepResult

Outcome = dict[str, np.ndarray]
"""Each column of the results, for some seeds by some settings."""


def sweep(
    recipe: Recipe,
    task: Callable[[Array], Split],
    grid: Grid = None,
    seeds: int | Iterable[int] = 10,
    *,
    progress: bool = True,
) -> SweepResult:
    """Fit and test every setting of a grid on every seed's split.

    The run with seed s is `fit(recipe, task(key).train, key)` with `key = jax.random.key(s)`, so
    all settings meet the same splits. A run that fails marks its own row, and the others finish.

    Args:
        recipe: What to fit. The grid's values replace its own.
        task: One of `rad.protocols`, or any function from a key to a `Split`.
        grid: A dict of lists, for all their combinations, or a list of dicts, one a setting. Its
            keys are the recipe's settings, the protocol's, and "method", whose values replace
            the recipe: a list of recipes and estimators, or a dict that names them.
        seeds: How many seeds, from 0, or the seeds themselves.
        progress: Show a progress bar, if the sweep takes over a second.

    >>> import rad_jax as rad
    >>> task = rad.protocols.tabular(np.arange(200.0)[:, None], np.arange(200) >= 160)
    >>> result = rad.sweep(rad.shallow("square"), task, {"a": [0.1, 0.9]}, seeds=3)
    >>> result.summary()[["a", "auroc", "runs"]]
         a  auroc  runs
    0  0.1    1.0     3
    1  0.9    1.0     3
    """
    from tqdm.auto import tqdm

    if not isinstance(recipe, Recipe) or not callable(task):
        raise TypeError("Call sweep(recipe, task), as in sweep(shallow(), protocols.tabular(...)).")
    seeds = parse_seeds(seeds)
    settings = expand(recipe.checked(), task, grid, len(seeds))
    columns: Outcome = {}
    with tqdm(total=len(settings) * len(seeds), unit="run", delay=1, disable=not progress) as bar:
        for job, outcome in _outcomes(plan.families(settings), seeds):
            where = np.ix_([i for block in job.blocks for i in block.settings], job.seeds)
            for name, values in outcome.items():
                if name not in columns:
                    columns[name] = np.zeros((len(settings), len(seeds)), values.dtype)
                columns[name][where] = values.T
            bar.update(outcome["status"].size)
    if (columns["status"] == Status.MISSING_GROUP).all():
        raise ValueError(Status.MISSING_GROUP.remedy)
    return SweepResult([setting.cells for setting in settings], list(seeds), columns)


def _outcomes(
    families: list[plan.Family], seeds: Sequence[int]
) -> Iterator[tuple[plan.Job, Outcome]]:
    """Run the jobs on threads, as one small program can't keep several cores busy."""
    x64 = jax.config.jax_enable_x64  # type: ignore[attr-defined]
    device = jax.config.jax_default_device  # type: ignore[attr-defined]

    abandoned = threading.Event()

    def work(job: plan.Job) -> tuple[plan.Job, Outcome]:
        with jax.enable_x64(x64), jax.default_device(device):  # These are local to a thread.
            return job, _run(job, [seeds[position] for position in job.seeds], abandoned)

    for family in families:
        programs.make_room()
        sample = _draw(family.task, _key(np.uint32(seeds[0]))).train
        jobs, workers = plan.jobs(family, sample, len(seeds))
        del sample
        pool = ThreadPoolExecutor(workers)
        try:
            with _blas().limit(limits=1 if min(workers, len(jobs)) > 1 else None):
                yield from pool.map(work, jobs)
        except BaseException:  # Ctrl-C too: running jobs stop after their current batch.
            abandoned.set()
            raise
        finally:
            pool.shutdown(cancel_futures=True)


@functools.cache
def _blas() -> Any:
    """The controller of BLAS's threads, which spin when idle and would take a third of the time."""
    import scipy.linalg  # noqa: F401 (jaxlib 0.10 loads its LAPACK late, past the controller)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def _draw(task: Any, key: Array, columns: Any = None) -> Split:
    split = task(key)
    if isinstance(task, Task):
        return split
    if not isinstance(split, tuple) or len(split) != 3:
        raise TypeError("A task must return rad.Split(train=rad.Data, x_test, is_anomaly).")
    split = Split(*split).checked(columns)
    return split._replace(train=split.train.bucketed())


def _run(job: plan.Job, seeds: list[int], abandoned: threading.Event) -> Outcome:
    def prepare(seed: int) -> tuple[Any, ...]:
        key = _key(np.uint32(seed))
        split = _draw(job.task, key, job.recipe.columns)
        features, prepared = job.recipe.solver.prepare(job.recipe, split.train, key)
        return prepared, (features, split.x_test), split.is_anomaly

    inputs = [prepare(seed) for seed in seeds]
    if job.batch.seeds == 1:
        return _evaluate(job, abandoned, *inputs[0])
    if len({tuple(leaf.shape for leaf in jax.tree.leaves(one)) for one in inputs}) > 1:
        # A user's task may give each seed its own shapes.
        alone = job._replace(batch=job.batch._replace(seeds=1))
        outcomes = [_evaluate(alone, abandoned, *one) for one in inputs]
        return jax.tree.map(lambda *parts: np.concatenate(parts), *outcomes)
    outcome = _evaluate(job, abandoned, *_stack(plan.padded(inputs, job.batch.seeds)))
    return {name: values[: len(seeds)] for name, values in outcome.items()}


_key = jax.jit(jax.random.key)


@jax.jit
def _stack(trees: list[Any]) -> Any:
    return jax.tree.map(lambda *leaves: jnp.stack(leaves), *trees)


def _evaluate(
    job: plan.Job, abandoned: threading.Event, prepared: Any, test: Any, is_anomaly: Any
) -> Outcome:
    """Fit and test each block of a job."""
    batch = job.batch
    truth = is_anomaly.reshape(batch.seeds, -1)
    parts = []
    for block in job.blocks:
        if abandoned.is_set():
            raise CancelledError
        params, report = job.recipe.solver.solve(block.recipes, prepared, batch)
        scores = predict(block.recipes, test, params, batch)
        found = metrics.summarize(scores, truth)
        found |= {"status": report.status, "objective": report.objective, "steps": report.steps}
        parts.append(found)

    is_run = np.concatenate([np.arange(batch.settings) < len(b.settings) for b in job.blocks])

    def joined(name: str) -> np.ndarray:
        return np.concatenate([np.asarray(part[name]).reshape(batch) for part in parts], 1)

    outcome = {name: joined(name)[:, is_run] for name in parts[0]}
    truth, status = np.asarray(truth), outcome["status"]
    usable = _USABLE[status]
    status[usable & np.isnan(outcome["auroc"])] = Status.DIVERGED
    status[usable & (truth == truth[:, :1]).all(-1, keepdims=True)] = Status.ONE_CLASS_TEST
    for name in ("auroc", "average_precision"):
        outcome[name][~usable] = np.nan
    return outcome


_USABLE = np.array([status.usable for status in Status])
