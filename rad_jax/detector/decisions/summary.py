"""What a fitted detector can say of itself."""

import html
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from rad_jax.detector.decisions import thresholds
from rad_jax.detector.encoding.labels import ANOMALY, NORMAL

MIN_CHECKED_NORMALS = 20
"""With fewer, the AUROC is measured against the pool too."""


class Summary(NamedTuple):
    """Print it, or end a notebook's cell with it.

    Attributes:
        normal, anomaly, unlabeled: The groups' sizes.
        auroc: Of held-out scores, or NaN with only one checked anomaly.
        auroc_interval: A 95% interval for it.
        anomaly_share: Given or estimated.
        share_interval: A 90% interval for an estimated share.
        alerts: What the rule for alerts will flag and catch, in words.
        notes: What limits these figures, and what was done with doubtful columns.
        alert_rate: The share of rows like the table's that will be flagged.
        recall: The share of anomalies that will be caught, or NaN with only one checked anomaly.
        precision: The share of alerts that will be anomalies, or NaN if there will be none.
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
    alert_rate: float
    recall: float
    precision: float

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
    held_out: thresholds.HeldOut,
    share_interval: tuple[float, float] | None,
    threshold: float,
    notes_on_columns: list[str],
) -> Summary:
    """Each checked row counts for the rows that it stands for, so the figures are the table's."""
    scores, groups, _, share = held_out
    normal, anomaly, unlabeled = np.bincount(groups, minlength=3).tolist()
    anomalies, others, notes = held_out.of(ANOMALY), held_out.of(NORMAL), []
    if unlabeled and (
        normal < MIN_CHECKED_NORMALS or others[1].sum() < (1 - share) * len(scores) / 2
    ):
        others = scores[groups != ANOMALY], np.ones(normal + unlabeled)
        notes.append(
            "With few normals checked at random, the AUROC counts the pool as normal and leans low."
        )
        if share_interval:
            notes.append("The share is then a rough guess. Give anomaly_share if you know it.")
    auroc, low, high = _auroc(*anomalies, *others)
    if anomaly < thresholds.MIN_ANOMALIES_FOR_PROBABILITIES:
        notes.append("Checked anomalies are too few to calibrate probabilities. Trust the ranking.")

    if share > 0.5:
        notes.append("Anomalies outnumber normal rows. Check that the labels aren't swapped.")

    is_flagged = scores > threshold
    recall = (
        float(np.average(anomalies[0] > threshold, weights=anomalies[1])) if anomaly > 1 else np.nan
    )
    precision = float(held_out.chances[is_flagged].mean()) if is_flagged.any() else np.nan
    alerts = f"{is_flagged.mean():.2%} of rows, those that score above {threshold:.2f}"
    if is_flagged.any() and anomaly > 1:
        alerts += f"; expect precision {precision:.0%} and recall {recall:.0%}"
    if not (anomalies[0] > threshold).any():
        notes.append(_advice_on_catching_none(scores, anomalies[0]))
    figures = auroc, (low, high), share, share_interval
    rates = float(is_flagged.mean()), recall, precision
    return Summary(normal, anomaly, unlabeled, *figures, alerts, notes + notes_on_columns, *rates)


def _advice_on_catching_none(scores: np.ndarray, anomalies: np.ndarray) -> str:
    needed = ((scores >= np.sort(anomalies)[len(anomalies) // 2]).sum() + 1) / len(scores)
    advice = f"Use alert_budget={np.ceil(needed * 1000) / 1000:g} to catch half of them."
    if needed >= 0.999:
        advice = "They score as other rows do, so any alert_budget would pick rows by chance."
    return f"This rule catches none of the checked anomalies. {advice}"


def _auroc(
    anomalies: np.ndarray,
    anomaly_weights: np.ndarray,
    others: np.ndarray,
    other_weights: np.ndarray,
) -> tuple[float, float, float]:
    """The weighted AUROC and Newcombe's score interval, which stays open when the estimate is 1."""
    from sklearn.metrics import roc_auc_score

    if len(anomalies) < 2:
        return np.nan, np.nan, np.nan
    scores, weights = np.r_[anomalies, others], np.r_[anomaly_weights, other_weights]
    found = float(
        roc_auc_score(np.arange(len(scores)) < len(anomalies), scores, sample_weight=weights)
    )
    # Kish's effective sample sizes.
    m, n = (some.sum() ** 2 / (some**2).sum() for some in (anomaly_weights, other_weights))
    area, size = np.linspace(0, 1, 10_001), (m + n) / 2 - 1
    variance = area * (1 - area) * (1 + size * ((1 - area) / (2 - area) + area / (1 + area)))
    inside = area[abs(area - found) <= ndtri(0.975) * np.sqrt(variance / (m * n)) + 1e-4]
    return found, float(inside.min()), float(inside.max())
