"""The work of `rad-jax fit` and `rad-jax score`."""

import contextlib
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.special import expit

from rad_jax import saving, table_files
from rad_jax.detector import tables
from rad_jax.detector.estimator import Detector
from rad_jax.detector.labels import UnknownLabelError
from rad_jax.settings import refuse_unknown

ADDED = "anomaly_score", "anomaly_probability", "alert"


def fit(
    table: Path, label: str, model: Path, ignore: list[str], reading: Any, **params: Any
) -> str:
    """Fit a detector to a file and save it. Returns the summary."""
    _refuse_overwriting(model, table)
    batches, rows = [], 0
    for batch in table_files.batches(table, *reading):
        refuse_unknown("column", [label, *ignore], batch.column_names)
        batches.append(batch.drop_columns([name for name in ignore if name != label]))
        tables.refuse_size(rows := rows + len(batch), batch.num_columns)
    frame = tables.as_table(pa.concat_tables(batches))
    del batches
    labels = frame.pop(label)
    try:
        with _counting_from(1):
            detector = Detector(**params).fit(frame, labels)
    except UnknownLabelError as error:
        guess = [(group, v) for group, values in error.guess.items() for v in np.ravel(values)]
        options = " ".join(f"--{group} {shlex.quote(str(value))}" for group, value in guess)
        raise ValueError(error.explained(options)) from error
    saving.save(detector, model)
    return str(detector.summary())


def score(model: Path, table: Path, output: Path | None, reading: Any) -> tuple[int, int]:
    """Write a file's rows with their scores. Returns the numbers of rows and of alerts."""
    if output:
        _refuse_overwriting(output, table, model)
    detector = saving.load(model)
    if not isinstance(detector, Detector):
        raise ValueError(f"{model} holds a plain fit, not a Detector. Score with it in Python.")
    rows = alerts = 0
    with table_files.writer(output) as add:
        for batch in table_files.batches(table, *reading):
            if taken := [name for name in ADDED if name in batch.column_names]:
                raise ValueError(f"{table} already has a column {taken[0]!r}. Rename it.")
            with _counting_from(rows + 1):
                scores = detector.decision_function(batch)
            flags = detector.flags(scores)
            found = scores.astype(np.float32), expit(scores).astype(np.float32), flags
            for name, values in zip(ADDED, found, strict=True):
                batch = batch.append_column(name, pa.array(values))
            add(batch)
            rows, alerts = rows + len(batch), alerts + int(flags.sum())
    return rows, alerts


def _refuse_overwriting(target: Path, *sources: Path) -> None:
    if not target.parent.is_dir():
        raise ValueError(f"There is no folder {target.parent} to write {target.name} in.")
    if target.exists() and (not target.is_file() or any(map(target.samefile, sources))):
        raise ValueError(f"{target} is an input, or not a plain file. Write to another file.")


@contextlib.contextmanager
def _counting_from(first: int) -> Iterator[None]:
    try:
        yield
    except tables.CellError as error:
        raise ValueError(f"Data row {first + error.args[0]} {error.args[1]}") from error
