"""`rad-jax fit`: one round of the review loop, from a table and its checked rows to a model."""

import contextlib
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rad_jax.cli import table_files
from rad_jax.cli.commands import files, review_files
from rad_jax.cli.table_files.batch import find_name
from rad_jax.detector.decisions import review
from rad_jax.detector.encoding import encoder
from rad_jax.detector.encoding.labels import UNLABELED, UnknownLabelError
from rad_jax.detector.encoding.labels import parse as parse_labels
from rad_jax.detector.estimator import Detector
from rad_jax.persistence import model_files


class Review(NamedTuple):
    """The files of the review loop.

    Attributes:
        checked: Earlier suggestions, with their labels filled in.
        compare: An earlier model, whose alerts to compare with.
        suggest: Where to write the rows to check next.
        suggest_count: How many of those.
        strategy: How to pick them, as in `Detector.suggest_labels`.
    """

    checked: Sequence[Path]
    compare: Path | None
    suggest: Path | None
    suggest_count: int
    strategy: str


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
        ignore, categories, numbers = (
            [find_name(str(name), table.names) for name in names or ()]
            for names in (detector.ignore, detector.categories, detector.numbers)
        )
        whole = _all_rows(table)
    unused = {*ignore, *whole.index_names} - {label, group}
    frame = whole.frame([name for name in table.names if name not in unused])
    labels, report = frame.pop(label).astype(object), []
    for path in loop.checked:
        found = review_files.read_labels(source._replace(path=path, sheet=None), label, whole)
        with _as_options(f"In {path}: "):
            parse_labels(found, detector.labels)
        labels[found.index] = found
        report.append(f"Read {len(found):,} labels from {path}")

    categories, numbers = (
        [name for name in some if name in frame] for some in (categories, numbers)
    )
    detector.set_params(ignore=None, categories=categories, numbers=numbers, decimal=table.decimal)
    with _as_options(""), files.counting_rows_from(1):
        detector.fit(frame, labels, group)
    report.append(str(detector.summary()))
    if earlier:
        changes = _changes(earlier.set_params(decimal=table.decimal), detector, whole)
        report.append(f"Since {loop.compare}: {changes}")
    detector.set_params(decimal=None)  # The next file may write its numbers otherwise.
    model_files.save(detector, model)
    report.append(f"Saved {model}")
    if loop.suggest:
        count = review_files.write(loop.suggest, whole, detector, loop.suggest_count, loop.strategy)
        report.append(
            f"Wrote {count:,} rows to {loop.suggest}. Fill in {label!r} as in the table, and refit "
            "with --checked."
        )
    return "\n".join(report)


def _all_rows(table: table_files.Table) -> table_files.Batch:
    batches, rows = [], 0
    for batch in table.batches:
        batches.append(batch)
        encoder.refuse_size(rows := rows + len(batch), len(table.names))
    return table_files.Batch.joined(batches)


def _changes(earlier: Detector, now: Detector, rows: table_files.Batch) -> str:
    both = earlier, now
    flags = (each.flags(files.scores_of(each, files.inputs(each, rows))) for each in both)
    before, after = (int((each.groups_ != UNLABELED).sum()) for each in both)
    return f"{after:,} checked rows, from {before:,}; {review.changes(*flags)}"


@contextlib.contextmanager
def _as_options(prefix: str) -> Iterator[None]:
    """Have the error of an unknown label give its guess as options to paste."""
    try:
        yield
    except UnknownLabelError as error:
        options = [
            f"--{name} {shlex.quote(str(value))}"
            for name, values in error.guess.items()
            for value in np.ravel(np.array(values, object))
        ]
        raise ValueError(prefix + error.explained(" ".join(options))) from error
