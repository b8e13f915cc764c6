"""`rad-jax fit`: one round of the review loop, from a table and its checked rows to a model."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from rad_jax import saving, table_files
from rad_jax.commands import files, review_files
from rad_jax.detector import review, tables
from rad_jax.detector.estimator import Detector
from rad_jax.detector.labels import UnknownLabelError
from rad_jax.table_files.batch import find_name


class Review(NamedTuple):
    """The files of the review loop.

    Attributes:
        checked: Earlier suggestions, with their labels filled in.
        compare: An earlier model, whose alerts to compare with.
        suggest: Where to write the rows to check next.
        suggest_count: How many of those.
    """

    checked: Sequence[Path]
    compare: Path | None
    suggest: Path | None
    suggest_count: int


def fit(
    detector: Detector,
    source: table_files.Source,
    label: str,
    group: str | None,
    model: Path,
    loop: Review,
) -> str:
    """Fit a detector to a file and save it. Returns a report to print."""
    files.refuse_overwriting(model, source.path, *loop.checked)
    if loop.suggest:
        review_files.refuse_target(loop.suggest, model)
    earlier = loop.compare and files.load_detector(loop.compare)
    with table_files.read(source, [label]) as table:
        label, group = find_name(label, table.names), group and find_name(group, table.names)
        ignore, categories = (
            [find_name(str(name), table.names) for name in names or ()]
            for names in (detector.ignore, detector.categories)
        )
        batches, rows = [], 0
        for batch in table.batches:
            batches.append(batch)
            tables.refuse_size(rows := rows + len(batch), len(table.names))
    whole = table_files.Batch.joined(batches)
    del batches
    frame = whole.frame(
        [name for name in table.names if name not in ignore or name in (label, group)]
    )
    labels = frame.pop(label).astype(object)
    for path in loop.checked:
        found = review_files.read_labels(source._replace(path=path, sheet=None), label, whole)
        labels[found.index] = found

    detector.set_params(
        ignore=None,
        categories=[name for name in categories if name in frame],
        decimal=table.decimal,
    )
    _fit(detector, frame, labels, group)
    report = [str(detector.summary())]
    if earlier:
        earlier.set_params(decimal=table.decimal)
        flags = (d.flags(files.scores_of(d, files.inputs(d, whole))) for d in (earlier, detector))
        report.append(f"Since {loop.compare}, on this table: {review.changes(*flags)}")
    saving.save(
        detector.set_params(decimal=None), model
    )  # The next file may write numbers otherwise.
    report.append(f"Saved {model}")
    if loop.suggest:
        count = review_files.write(loop.suggest, whole, detector, loop.suggest_count)
        report.append(
            f"Wrote {count:,} rows to {loop.suggest}. Fill in {label!r}, and refit with --checked."
        )
    return "\n".join(report)


def _fit(detector: Detector, frame: pd.DataFrame, labels: pd.Series, group: str | None) -> None:
    try:
        with files.counting_rows_from(1):
            detector.fit(frame, labels, group)
    except UnknownLabelError as error:
        guess = [
            (name, value)
            for name, values in error.guess.items()
            for value in np.ravel(np.array(values, object))
        ]
        options = " ".join(f"--{name} {shlex.quote(str(value))}" for name, value in guess)
        raise ValueError(error.explained(options)) from error
