"""The file of rows that goes to a reviewer, and comes back with their labels."""

from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

from rad_jax.cli import table_files
from rad_jax.cli.commands import files
from rad_jax.cli.table_files import Batch
from rad_jax.cli.table_files.batch import find_name
from rad_jax.cli.table_files.formats import format_of
from rad_jax.detector.encoding import cells
from rad_jax.detector.estimator import Detector

ROW = "table_row"
"""The column that says which of the table's rows each is, counted from 1."""


def refuse_target(path: Path, model: Path) -> None:
    """Raise an error unless suggestions can be written here."""
    format_of(path)
    files.refuse_overwriting(path)
    if path.exists() or path.resolve() == model.resolve():
        raise ValueError(f"{path} is taken, and may hold someone's labels. Suggest to a new file.")


def write(path: Path, table: Batch, detector: Detector, count: int, strategy: str) -> int:
    """Write the training table's rows that are most worth checking. Returns their number."""
    rows = detector.suggest_labels(count, strategy)
    numbered = table.take(rows).adding({ROW: rows + 1})
    with table_files.writer(path) as add:
        add(files.with_scores(numbered, detector.held_out_scores_[rows], detector))
    return len(rows)


def read_labels(source: table_files.Source, label: str, table: Batch) -> pd.Series:
    """The labels that were filled in, by the positions of their rows in the table."""
    with table_files.read(source, [ROW, label]) as file:
        checked = Batch.joined(list(file.batches))
    numbers, labels = (
        checked.frame([find_name(name, checked.names)]).iloc[:, 0] for name in (ROW, label)
    )
    filled = np.flatnonzero([bool(cells.text(cell)) for cell in labels])
    if not len(filled):
        raise ValueError(f"{source.path} has no labels. Fill in its column {label!r}, and save it.")
    rows = pd.to_numeric(numbers.iloc[filled], errors="coerce").to_numpy(float) - 1
    if (is_wrong := ~np.isin(rows, np.arange(len(table)))).any():
        raise ValueError(
            f"{source.path} has {numbers.iloc[filled[is_wrong][0]]!r} as a {ROW}, but the table's "
            f"rows are 1 to {len(table):,}."
        )
    rows = rows.astype(int)
    _refuse_other_rows(checked.take(filled), table.take(rows), label, rows, source.path)
    found = pd.Series(labels.to_numpy(object)[filled], rows, object)
    if (twice := found.map(cells.text).groupby(level=0).nunique() > 1).any():
        raise ValueError(
            f"{source.path} has two labels for {ROW} {twice.index[twice][0] + 1}. Keep one."
        )
    return found[~found.index.duplicated()]


def _refuse_other_rows(
    checked: Batch, original: Batch, label: str, rows: np.ndarray, path: Path
) -> None:
    """Labels mustn't land on other rows.

    A spreadsheet may have restyled some columns, as it does dates. So only those that agree in
    some row are compared, and a row needs most of them.
    """
    own = Counter(checked.names)
    names = [name for name in original.names if name != label and own[name] == 1]
    ours, theirs = (
        batch.frame(names)
        .astype(object)
        .map(lambda cell: cells.loose(cells.text(cell).lstrip("'")))
        .to_numpy()
        for batch in (original, checked)
    )
    agrees = ours == theirs
    if not agrees.size:
        return
    is_other = agrees[:, agrees.any(0)].sum(1) < max(0.75 * agrees.any(0).sum(), 0.5 * len(names))
    if is_other.any():
        raise ValueError(
            f"{ROW} {rows[is_other][0] + 1} of {path} isn't that row of the table. Keep the "
            "table's rows in the order that they had, and add any new ones at the end."
        )
