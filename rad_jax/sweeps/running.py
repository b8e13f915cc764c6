"""The `sweep` function: from a user's grid, through the missing runs, to a result."""

import contextlib
import logging
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import partial

import jax

from rad_jax.core.settings import optional, whole
from rad_jax.core.splits import Split
from rad_jax.core.status import Status
from rad_jax.io.fingerprints import digest
from rad_jax.io.locations import PathLike
from rad_jax.recipes.behaviours import Tracer
from rad_jax.recipes.recipe import Recipe
from rad_jax.runtime.devices import DeviceMesh
from rad_jax.sweeps.engine import hosts, plan
from rad_jax.sweeps.engine.execute import Engine
from rad_jax.sweeps.grid import Grid, expand, parse_seeds
from rad_jax.sweeps.journal import identity
from rad_jax.sweeps.journal.folder import Journal
from rad_jax.sweeps.records import Chunk, Ledger, Metric, Outputs
from rad_jax.sweeps.result import SweepResult

AnyTask = Callable[..., Split]


def sweep(
    recipe: Recipe,
    task: AnyTask | Mapping[Hashable, AnyTask] | Mapping[str, AnyTask],
    grid: Grid = None,
    seeds: int | Iterable[int] = 10,
    *,
    directory: PathLike | None = None,
    metrics: Mapping[str, Metric] | None = None,
    keep: str | Iterable[str] = (),
    memory: float | None = None,
    devices: Sequence[jax.Device] | None = None,
    progress: bool = True,
) -> SweepResult:
    """Fit and test every setting of a grid on every seed's split.

    The run with seed s is `fit(recipe, task(key).train, key)` with `key = jax.random.key(s)`, so
    all settings meet the same splits. A run that fails marks its own row, and the others finish.
    Under `jax.distributed`, every process makes the same call, does its share, and gets all rows.

    Args:
        recipe: What to fit. The grid's values replace its own.
        task: One of `rad.protocols`, or any function from a key to a `Split`. A dict of them, by
            name, runs the grid on each.
        grid: A dict of lists, for all their combinations, or a list of dicts, one a setting. Its
            keys are the recipe's settings, the task's (a function's keyword arguments), "task",
            and "method", whose values replace the recipe: recipes and estimators. A dict in place
            of a list gives the values their labels.
        seeds: How many seeds, from 0, or the seeds themselves.
        directory: A folder or a URL, such as "gs://bucket/runs", for results, which are written as
            they come. Runs that it holds aren't repeated.
        metrics: More columns, by name: functions of NumPy's (scores, is_anomaly) to a number.
        keep: Any of "history", "scores" and "model", to have at hand without fitting again.
        memory: The working memory to plan for on each device, in bytes. By default, 1 GB on a CPU
            and a quarter of an accelerator's. If memory runs out all the same, batches are halved.
        devices: Some of `jax.local_devices()`; by default, all.
        progress: Show a progress bar, if the sweep takes over a second.

    Returns:
        A `SweepResult`, with one row for each setting and seed.

    >>> import numpy as np, rad_jax as rad
    >>> task = rad.protocols.tabular(np.arange(200.0)[:, None], np.arange(200) >= 160)
    >>> result = rad.sweep(rad.shallow("square"), task, {"a": [0.1, 0.9]}, seeds=3)
    >>> result.summary()[["a", "auroc", "runs"]]
         a  auroc  runs
    0  0.1    1.0     3
    1  0.9    1.0     3
    """
    if not isinstance(recipe, Recipe):
        raise TypeError("Call sweep(recipe, task), as in sweep(shallow(), protocols.tabular(...)).")
    seeds, recipe = parse_seeds(seeds), recipe.checked()
    settings = expand(recipe, task, grid, len(seeds))
    outputs = Outputs.parse(metrics, keep, settings[0].cells)
    memory = optional(whole(1 << 20, 1 << 50))("memory, in bytes,", memory)
    engine = Engine(settings, seeds, outputs, _devices(devices), memory)
    ledger = Ledger(len(settings), len(seeds), outputs.metrics)
    journal = None if directory is None else Journal(directory)
    is_shared = jax.process_count() > 1

    if journal or is_shared:
        manifest = identity.manifest(settings, seeds, outputs)
        runs = manifest.runs
    if is_shared:
        hosts.refuse_disagreement(digest((runs, manifest.metrics)))
    if journal:
        journal.announce(manifest)
        journal.fill(ledger, runs, manifest.metrics, outputs.keep)
        ledger.forget_errors()
    if is_shared:
        hosts.pool(ledger)

    writer = journal.writer(manifest, ledger) if journal else None

    def record(chunk: Chunk) -> None:
        if writer:
            writer.add(chunk)
        else:
            for run, things in chunk.kept.items():
                ledger.kept |= {
                    (run, what): partial(things.get, what)
                    for what in things
                    if things[what] is not None
                }
        ledger.errors |= chunk.errors
        ledger.values[chunk.runs] = chunk.values

    if ledger.pending.any():
        with writer or contextlib.nullcontext():
            _run_missing(engine, ledger, record, progress and jax.process_index() == 0)
        if is_shared:
            hosts.pool(ledger)
    if (ledger.values[:, 0] == Status.MISSING_GROUP).all():
        raise ValueError(Status.MISSING_GROUP.remedy)
    if ledger.errors and (ledger.values[:, 0] == Status.ERROR).all():
        raise next(iter(ledger.errors.values()))
    errors = {
        run: f"{type(error).__name__}: {error}" for run, error in sorted(ledger.errors.items())
    }
    if errors:
        logging.getLogger("rad_jax").warning(
            "%d runs raised an exception, the first of them %s. See result.errors.",
            len(errors),
            next(iter(errors.values())),
        )
    cells, tasks = [setting.cells for setting in settings], identity.task_numbers(settings)
    return SweepResult(cells, list(seeds), ledger.columns(), tasks, ledger.kept, settings, errors)


def _devices(devices: Sequence[jax.Device] | None) -> Sequence[jax.Device]:
    if devices is not None:
        return DeviceMesh.of(devices).devices
    chosen = jax.config.jax_default_device  # type: ignore[attr-defined]
    if chosen is None or isinstance(chosen, str):
        return jax.local_devices(backend=chosen)
    return [chosen]


def _run_missing(
    engine: Engine, ledger: Ledger, record: Callable[[Chunk], None], progress: bool
) -> None:
    from tqdm.auto import tqdm

    families, todo = plan.families(engine.settings), ledger.pending
    done = int((~todo).sum())
    if jax.process_count() > 1:
        todo = hosts.share(todo, families)
    total = done + int(todo.sum())
    with tqdm(total=total, initial=done, unit="run", delay=1, disable=not progress) as bar:

        def record_and_show(chunk: Chunk) -> None:
            record(chunk)
            bar.update(len(chunk.runs))

        tracer = Tracer()
        for family in families:
            engine.run(family, todo, record_and_show, tracer)
