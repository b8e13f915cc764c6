"""The cells of the paper's Tables 5, 6 and 7."""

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


IMAGE_SETS = {
    "MNIST": ("mnist", "mnist_lenet"),
    "Fashion-MNIST": ("fashion_mnist", "fashion_mnist_lenet"),
    "CIFAR-10": ("cifar10", "cifar10_all_convolutional"),
}
"""Each image set's loader in `rad.datasets`, and its network."""

FRACTIONS = (0.01, 0.05, 0.1, 0.2)
DEEP_LOSSES = ("logistic", "square", "sigmoid", "modified_huber")


def table_7(dataset: str, fraction: float, loss: str, prior: str = "0.2") -> float:
    """A published AUROC, or NaN."""
    with (PUBLISHED / "deep_auc.csv").open() as file:
        found = {tuple(row[:4]): row[4] for row in csv.reader(file)}
    return float(found.get((dataset, str(fraction), loss, prior), "nan"))
