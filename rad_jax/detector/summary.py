"""What a fitted detector can say of itself."""

import html
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri

from rad_jax import metrics
from rad_jax.detector import thresholds
from rad_jax.detector.calibration import Calibration
from rad_jax.detector.labels import ANOMALY, NORMAL, UNLABELED


class Summary(NamedTuple):
    """Print it, or end a notebook's cell with it.

    Attributes:
        normal, anomaly, unlabeled: The groups' sizes.
        auroc: Of held-out scores, or NaN with only one checked anomaly.
        auroc_interval: A 95% interval for it.
        anomaly_share: Given or estimated.
        share_interval: A 90% interval for an estimated share.
        alerts: The rule for alerts, in words.
        notes: What limits these figures.
    """

    normal: int
    anomaly: int
    unlabeled: int
    auroc: float
    auroc_interval: tuple[float, float]
    anomaly_share: float
    share_interval: tuple[float, float] | None
    alerts: str
    notes: list[str]

    def _lines(self) -> list[tuple[str, str]]:
        rows = "{:,} checked normal, {:,} checked anomalous, {:,} unlabeled".format(*self[:3])
        auroc = "{:.3f} (95% interval {:.3f} to {:.3f})".format(self.auroc, *self.auroc_interval)
        origin = "given"
        if self.share_interval:
            origin = "estimated; 90% interval {:.2%} to {:.2%}".format(*self.share_interval)
        return [
            ("Rows", rows),
            ("Cross-validated AUROC", "unknown" if np.isnan(self.auroc) else auroc),
            ("Anomaly share", f"{self.anomaly_share:.2%} ({origin})"),
            ("Alerts", self.alerts),
            *(("Note", note) for note in self.notes),
        ]

    def __repr__(self) -> str:
        return "\n".join(f"{name + ':':23}{text}" for name, text in self._lines())

    def _repr_html_(self) -> str:
        cell = '<{0} style="text-align: left">{1}</{0}>'.format
        rows = (cell("th", name) + cell("td", html.escape(text)) for name, text in self._lines())
        return f"<table><tr>{'</tr><tr>'.join(rows)}</tr></table>"


def summarize(
    held_out: np.ndarray,
    groups: np.ndarray,
    calibration: Calibration,
    threshold: float,
    ignored: list[Any],
) -> Summary:
    """From the training rows' held-out log-odds."""
    normal, anomaly, unlabeled = np.bincount(groups, minlength=3).tolist()
    notes, others = [], groups == NORMAL
    if normal < 20 and unlabeled:
        others = groups != ANOMALY
        notes.append("With few checked normals, the AUROC counts the pool as normal and leans low.")
        if calibration.interval:
            notes.append("The share is then a rough guess. Give anomaly_share if you know it.")
    auroc, low, high = _auroc(held_out[groups == ANOMALY], held_out[others])
    if anomaly < thresholds.FEWEST_FOR_PROBABILITIES:
        notes.append("Checked anomalies are too few to calibrate probabilities. Trust the ranking.")
    if ignored:
        notes.append(
            f"Ignored, as they are empty or only tell rows apart: {', '.join(map(repr, ignored))}."
        )

    names = {UNLABELED: "the pool", NORMAL: "checked normals", ANOMALY: "checked anomalies"}
    flagged = [
        f"{(scores > threshold).mean():.1%} of {name}"
        for group, name in names.items()
        if len(scores := held_out[groups == group]) > 1
    ]
    alerts = f"at scores above {threshold:.2f}; held out, that is {', '.join(flagged) or 'unknown'}"
    share = calibration.share, calibration.interval
    return Summary(normal, anomaly, unlabeled, auroc, (low, high), *share, alerts, notes)


def _auroc(anomalies: np.ndarray, others: np.ndarray) -> tuple[float, float, float]:
    """The AUROC and Newcombe's score interval, which stays open when the estimate is 1."""
    m, n = len(anomalies), len(others)
    if m < 2:
        return np.nan, np.nan, np.nan
    found = float(metrics.auroc(np.concatenate([anomalies, others]), np.arange(m + n) < m))
    area, size = np.linspace(0, 1, 10_001), (m + n) / 2 - 1
    variance = area * (1 - area) * (1 + size * ((1 - area) / (2 - area) + area / (1 + area)))
    inside = area[abs(area - found) <= ndtri(0.975) * np.sqrt(variance / (m * n)) + 1e-4]
    return found, float(inside.min()), float(inside.max())
