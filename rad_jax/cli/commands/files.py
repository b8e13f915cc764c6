"""What both commands do with models and tables."""

import contextlib
import warnings
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

from rad_jax.cli.table_files import Batch
from rad_jax.cli.table_files.batch import find_name, same_name
from rad_jax.core.status import DriftWarning
from rad_jax.detector.encoding.encoder import CellError
from rad_jax.detector.estimator import Detector
from rad_jax.persistence import model_files
from rad_jax.persistence.archives import DamagedFileError


def load_detector(path: Path) -> Detector:
    """The detector in a model file."""
    try:
        detector = model_files.load(path)
    except DamagedFileError as error:
        if {".csv", ".xlsx", ".parquet"}.isdisjoint(path.suffixes):
            raise
        raise ValueError(
            f"{path} is a table, where the model should be. Name the model first."
        ) from error
    if not isinstance(detector, Detector):
        raise ValueError(f"{path} holds a plain fit, not a Detector. Score with it in Python.")
    return detector


def used_names(detector: Detector) -> list[str]:
    """What a file's header must call the columns that a detector uses."""
    encoder = detector.encoder_
    return [
        str(encoder.names[place] if encoder.names else place).strip() for place, _ in encoder.used
    ]


def inputs(detector: Detector, batch: Batch) -> pd.DataFrame:
    """The columns of a batch that a detector uses, under the names that it knows."""
    encoder, names = detector.encoder_, batch.names
    if not encoder.names:  # It was fitted to an array, so the columns are taken in order.
        return batch.frame(names)
    alike = defaultdict(list)
    for name in names:
        alike[same_name(name)].append(name)
    found = [find_name(name, alike.get(same_name(name), names)) for name in used_names(detector)]
    known = pd.Index([encoder.names[place] for place, _ in encoder.used], tupleize_cols=False)
    return batch.frame(found)[found].set_axis(known, axis=1)


def scores_of(detector: Detector, rows: pd.DataFrame, first_row: int = 1) -> np.ndarray:
    """The scores of some of a file's rows. Drift is left to be judged on the whole file."""
    with (
        counting_rows_from(first_row),
        warnings.catch_warnings(action="ignore", category=DriftWarning),
    ):
        return detector.decision_function(rows)


def with_scores(batch: Batch, scores: np.ndarray, detector: Detector) -> Batch:
    """The batch with the three columns that we add."""
    return batch.adding(
        {
            "anomaly_score": scores.astype(np.float32),
            "anomaly_probability": expit(scores).astype(np.float32),
            "alert": detector.flags(scores),
        }
    )


def refuse_overwriting(target: Path, *sources: Path) -> None:
    """Raise an error unless `target` can be written with no loss of an input."""
    if not target.parent.is_dir():
        raise ValueError(f"There is no folder {target.parent} to write {target.name} in.")
    is_input = any(
        target.exists() and source.exists() and target.samefile(source) for source in sources
    )
    if is_input or (target.exists() and not target.is_file()):
        raise ValueError(f"{target} is an input, or not a plain file. Write to another file.")


@contextlib.contextmanager
def counting_rows_from(first: int) -> Iterator[None]:
    """Have an error in a cell name the row as the file's reader would count it."""
    try:
        yield
    except CellError as error:
        raise ValueError(f"Data row {first + error.args[0]} {error.args[1]}") from error
