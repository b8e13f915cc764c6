"""The Detector's times beside default CatBoost's, which is given the same rows with the pool called
normal; its memory on a million rows; and both on a real table of mixed columns."""

import argparse
import statistics
import time

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from benchmarks import harness


def synthetic(rows: int, columns: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(rows)
    x, is_anomaly = rng.normal(size=(rows, columns)), rng.random(rows) < 0.08
    x[is_anomaly, :2] += 1.5
    return x, np.where(rng.random(rows) < 0.05, np.where(is_anomaly, "anomaly", "normal"), "")


def fit(side: str, table: pd.DataFrame | np.ndarray, labels: np.ndarray) -> BaseEstimator:
    if side == "ours":
        import rad_jax as rad

        return rad.Detector().fit(table, labels)
    from catboost import CatBoostClassifier

    text = list(table.select_dtypes(exclude="number")) if isinstance(table, pd.DataFrame) else None
    peer = CatBoostClassifier(verbose=0, allow_writing_files=False, cat_features=text)
    return peer.fit(table, labels == "anomaly")


def times(side: str, columns: int) -> dict[str, float]:
    x, labels = synthetic(10_000, columns)
    model = fit(side, x, labels)
    found = {"ended": time.time(), "warm fit, s": harness.timed(fit, side, x, labels)[0]}
    found["new size, s"] = harness.timed(fit, side, *synthetic(7000, columns - 1))[0]
    found["10,000 rows, s"] = harness.timed(model.predict_proba, x)[0]
    frame = pd.DataFrame(x).add_prefix("x")
    for name, table, scorer in (("array", x, model), ("frame", frame, fit(side, frame, labels))):
        rows = [table[row : row + 1] for row in range(300)]
        seconds = statistics.median(harness.timed(scorer.predict_proba, row)[0] for row in rows)
        found[f"one row of {name}, ms"] = 1000 * seconds
    return found


def tall() -> float:
    return harness.timed(fit, "ours", *synthetic(1_000_000, 50))[0]


def bank(path: str, seeds: int) -> None:
    from sklearn.metrics import average_precision_score, roc_auc_score

    table = pd.read_csv(path)
    truth, found = (table.pop("y") == "yes").to_numpy(), []
    for seed in range(seeds):
        kept = np.random.default_rng(seed).random(len(table)) < 0.1
        labels = np.where(kept, np.where(truth, "anomaly", "normal"), "")
        models = {
            "Detector": fit("ours", table, labels),
            "CatBoost on the labeled rows": fit("peer", table[kept], labels[kept]),
        }
        for name, model in models.items():
            chance = model.predict_proba(table[~kept])[:, 1]
            scores = (f(truth[~kept], chance) for f in (roc_auc_score, average_precision_score))
            found.append((name, *scores))
    runs = pd.DataFrame(found, columns=["method", "AUROC", "average precision"])
    print(runs.groupby("method").agg(["mean", "sem"]).round(4).to_string())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bank", help="run only on UCI's bank-additional.csv, at this path")
    args = parser.parse_args()
    if args.bank:
        bank(args.bank, 20)
        return
    for columns in (8, 50):
        runs = {side: harness.isolated(times, side, columns) for side in ("peer", "ours")}
        for run in runs.values():
            run.value["cold fit, s"] = run.value.pop("ended") - run.started
        print(
            f"\n10,000 × {columns}\n{pd.DataFrame({k: r.value for k, r in runs.items()}).round(3)}"
        )
    large = harness.isolated(tall)
    print(f"\n1,000,000 × 50: {large.value:.1f} s, with a peak of {large.peak_gb:.2f} GB")


if __name__ == "__main__":
    main()
