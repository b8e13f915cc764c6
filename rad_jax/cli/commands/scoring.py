"""`rad-jax score`: a file's rows, streamed through a detector."""

import re
import warnings
from pathlib import Path

import pandas as pd

from rad_jax.cli import table_files
from rad_jax.cli.commands import files
from rad_jax.core.status import DriftWarning

DRIFT_ROWS = 4000
"""Drift is judged on evenly spaced rows of the file: at most this many."""


def score(model: Path, source: table_files.Source, output: Path | None) -> str:
    """Write a file's rows with their scores. Returns a report to print."""
    if output:
        files.refuse_overwriting(output, source.path, model)
    detector = files.load_detector(model)
    wanted = files.used_names(detector) if detector.encoder_.names else []
    rows, alerts, spacing, sample = 0, 0, 1, None
    with table_files.read(source, wanted) as table, table_files.writer(output) as add:
        if not wanted and any(re.fullmatch(r"-?\d+[.,]\d+", name) for name in table.names):
            raise ValueError(
                f"{source.path} needs a header, but starts {', '.join(table.names[:3])}."
            )
        detector.set_params(decimal=table.decimal or detector.decimal)
        for batch in table.batches:
            frame = files.inputs(detector, batch).set_axis(range(rows, rows + len(batch)))
            scores = files.scores_of(detector, frame, rows + 1)
            add(files.with_scores(batch, scores, detector))
            rows, alerts = rows + len(batch), alerts + int(detector.flags(scores).sum())
            while rows > spacing * DRIFT_ROWS:
                spacing *= 2
            parts = [frame] if sample is None else [sample, frame]
            sample = pd.concat([part[part.index % spacing == 0].astype(object) for part in parts])
    for change in [] if sample is None else detector.drift(sample):
        warnings.warn(f"Drift from the training table: {change}", DriftWarning, stacklevel=1)
    expected = detector.flags(detector.held_out_scores_).mean()
    shares = f"{alerts / max(rows, 1):.1%}, against {expected:.1%} in training"
    return f"Flagged {alerts:,} of {rows:,} rows: {shares}."
