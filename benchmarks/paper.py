"""The cells of the paper's Tables 5 and 6."""

import csv
from pathlib import Path
from typing import Any

PUBLISHED = Path(__file__).parent / "published"

TEN = (
    *("thyroid", "Waveform", "mnist", "campaign", "landsat"),
    *("satellite", "satimage-2", "vowels", "vertebral", "fault"),
)
"""The paper's sets that are known to be ADBench's files of the same name."""


def cells(dataset: str) -> list[dict[str, str]]:
    """A set's 21 published cells."""
    with (PUBLISHED / "shallow_auc.csv").open() as file:
        return [row for row in csv.DictReader(file) if row["dataset"] == dataset]


def grid(anomaly_share: float) -> list[dict[str, Any]]:
    """The settings of those cells, which every set lists in the same order."""
    return [
        {
            "loss": cell["loss"],
            "a": 0.5 if cell["a"] == "default" else float(cell["a"]),
            "anomaly_prior": float(cell["anomaly_prior"].replace("true", str(anomaly_share))),
        }
        for cell in cells(TEN[0])
    ]
