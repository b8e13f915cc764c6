"""Read a sweep's folder, with no need of the script that filled it."""

import numpy as np

from rad_jax.core.settings import whole
from rad_jax.io.locations import PathLike
from rad_jax.sweeps.journal.folder import Journal
from rad_jax.sweeps.journal.identity import Manifest
from rad_jax.sweeps.records import Cells, Ledger
from rad_jax.sweeps.result import SweepResult


def load_sweep(directory: PathLike, *, earlier: int = 0) -> SweepResult:
    """The results in a folder, of a sweep that has finished, was stopped, or is still running.

    Calls of `sweep` that differ only in their grids' values and their seeds make one study, and
    come back as one table. Other data, grid keys, metrics or another recipe make another study.

    Args:
        directory: What `sweep` was given.
        earlier: 0 for the study that was last started, 1 for the one before it, and so on.

    Returns:
        The study's `SweepResult`.

    >>> import rad_jax as rad
    >>> task = rad.protocols.tabular(np.arange(200.0)[:, None], np.arange(200) >= 160)
    >>> _ = rad.sweep(rad.shallow("square"), task, seeds=2, directory="runs")
    >>> len(load_sweep("runs"))
    2
    """
    journal = Journal(directory)
    studies: list[list[Manifest]] = []
    for manifest in journal.manifests():
        home = next((s for s in studies if all(_agree(manifest, other) for other in s)), None)
        if home is None:
            studies.append(home := [])
        home.append(manifest)
    if not studies:
        raise FileNotFoundError(f"{directory} holds no sweep. Give what sweep got as directory.")
    study = studies[whole(0, len(studies) - 1)("earlier", earlier)]

    rows: dict[str, int] = {}
    tasks: dict[str, int] = {}
    cells: list[Cells] = []
    of_task = []
    seeds = study[0].seeds if len(study) == 1 else sorted({s for m in study for s in m.seeds})
    column = {seed: place for place, seed in enumerate(seeds)}
    for manifest in study:
        for label, its_cells in zip(_labels(manifest), manifest.cells, strict=True):
            if rows.setdefault(label, len(rows)) == len(cells):
                cells.append(its_cells)
                name = repr([its_cells[key] for key in manifest.task_keys])
                of_task.append(tasks.setdefault(name, len(tasks)))
    runs = np.zeros((len(rows), len(seeds)), np.uint64)  # 0 where no call asked for a run.
    for manifest in study:
        places = [rows[label] for label in _labels(manifest)]
        runs[np.ix_(places, [column[seed] for seed in manifest.seeds])] = manifest.runs

    ledger = Ledger(*runs.shape, study[0].metrics)
    journal.fill(ledger, runs, study[0].metrics)
    return SweepResult(cells, seeds, ledger.columns(), np.array(of_task), ledger.kept)


def _labels(manifest: Manifest) -> list[str]:
    return [repr(sorted(cells.items())) for cells in manifest.cells]


def _agree(one: Manifest, other: Manifest) -> bool:
    """Whether the labels that two calls share stand for the same things."""
    return all(other.meanings.get(label, text) == text for label, text in one.meanings.items())
