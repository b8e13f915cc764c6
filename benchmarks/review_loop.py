"""Whether the Detector's alerts, probabilities and rates stay right as more rows are checked.

Each of OddBench's sets is split 70/30. 5% of the training rows are checked at random, and then 2%
more, twice, by each strategy. The decisions were designed on every other set, from the first in
alphabetical order, so the default is to report on the rest.
"""

import argparse
import os
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import rad_jax as rad

STRATEGIES = "top", "doubtful", "random"
Record = dict[str, float | str]


def measure(detector: rad.Detector, x: np.ndarray, truth: np.ndarray) -> Record:
    """Of new rows. Shares are compared with the true one as ratios."""
    scores, summary = detector.decision_function(x), detector.summary()
    flags, ratio = detector.flags(scores), detector.predict_proba(x)[:, 1].mean() / truth.mean()
    metrics = rad.metrics.auroc(scores, truth), rad.metrics.average_precision(scores, truth)
    found: Record = {
        "AUROC": float(metrics[0]),
        "summary's": summary.auroc,
        "AP": float(metrics[1]),
        "recall": flags[truth].mean(),
        "F1": 2 * (flags & truth).sum() / (flags.sum() + truth.sum()),
        "within 2×": 1 / 2 < ratio < 2,
        "within 1.25×": 1 / 1.25 < ratio < 1.25,
        "no alerts": not flags.any(),
    }
    if summary.normal >= 99:
        flags = detector.set_threshold(false_alarm_rate=0.01).flags(scores)
        found["false alarms, %"] = 100 * flags[~truth].mean()
    return found


def runs(file: Path, seed: int, strategies: list[str]) -> Iterator[Record]:
    """A record for each way of checking one set's rows."""
    with np.load(file) as arrays:
        x, truth = arrays["X"], arrays["y"].astype(bool)
    rng = np.random.default_rng([seed, len(x)])
    train, test = np.split(rng.permutation(len(x)), [int(0.7 * len(x))])
    is_anomaly, count = truth[train], max(1, len(train) // 50)

    def fit(checked: np.ndarray) -> rad.Detector:
        labels = np.where(checked, np.where(is_anomaly, "anomaly", "normal"), "")
        return rad.Detector(random_state=seed).fit(x[train], labels)

    def record(name: str, detector: rad.Detector) -> Record:
        return {"checked": name, **measure(detector, x[test], truth[test])}

    at_random = rng.random(len(train)) < 0.05
    if not (at_random & is_anomaly).any():
        at_random[rng.choice(np.flatnonzero(is_anomaly))] = True
    yield record("5% at random", first := fit(at_random))
    for strategy in strategies:
        checked, detector = at_random.copy(), first
        for turn in (1, 2):
            checked[detector.suggest_labels(count, strategy)] = True
            yield record(f"then {turn} × {strategy}", detector := fit(checked))
    reported = is_anomaly & (rng.random(len(train)) < 0.3)
    yield record("5%, and 30% of anomalies", fit(at_random | reported))
    yield record("10 anomalies alone", fit(is_anomaly & (is_anomaly.cumsum() <= 10)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--folder", type=Path, default=Path(os.getenv("RAD_JAX_DATA", "."), "oddbench")
    )
    parser.add_argument("--half", choices=["report", "design"], default="report")
    parser.add_argument("--strategies", nargs="*", default=STRATEGIES)
    parser.add_argument("--seeds", type=int, default=2)
    args = parser.parse_args()
    if not (files := sorted(args.folder.glob("*.npz"))[args.half == "report" :: 2]):
        parser.error(f"{args.folder} has no .npz files with the arrays X and y.")
    warnings.simplefilter("ignore", rad.DriftWarning)
    found = pd.DataFrame(
        record
        for file in files
        for seed in range(args.seeds)
        for record in runs(file, seed, args.strategies)
    )
    print(f"Means over {len(files)} sets and {args.seeds} seeds")
    print(found.groupby("checked", sort=False).mean().round(3).to_string())


if __name__ == "__main__":
    main()
