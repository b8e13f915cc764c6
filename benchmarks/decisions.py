"""Whether the Detector's false-alarm rates, probabilities and suggestions can be trusted."""

import argparse
from typing import Any

import jax
import numpy as np
import pandas as pd

import rad_jax as rad
from benchmarks import comparison, detection


def measure(task: Any, seed: int) -> dict[str, float]:
    train, x_test, truth = task(jax.random.key(seed))
    detector = rad.Detector(random_state=seed).fit(train.x, train.groups)
    chance = detector.predict_proba(x_test)[:, 1]
    found = {
        "true share": truth.mean(),
        "mean probability": chance.mean(),
        "Brier": np.mean((chance - truth) ** 2),
        "constant's": truth.var(),  # The best constant, which needs the test labels.
        "flagged at 5%": detector.set_threshold(alert_budget=0.05).predict(x_test).mean(),
    }
    if train.groups.normal.sum() >= 99:
        flagged = detector.set_threshold(false_alarm_rate=0.01).predict(x_test)
        found["false alarms at 1%"] = flagged[~truth].mean()
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=comparison.SETS)
    parser.add_argument("--seeds", type=int, default=10)
    args = parser.parse_args()
    for protocol in detection.MOST_ROWS:
        runs = pd.DataFrame(
            {"set": name, **measure(task, seed)}
            for name, task in detection.tasks(protocol, args.sets).items()
            for seed in range(args.seeds)
        )
        by_set = runs.groupby("set").mean()
        by_set.loc["mean"], by_set.loc["standard error"] = by_set.mean(), runs.iloc[:, 1:].sem()
        wins = (by_set["Brier"] < by_set["constant's"])[:-2].sum()
        print(f"\n{protocol}: the Brier score beats the constant's on {wins} sets")
        print(by_set.round(4).to_string())


if __name__ == "__main__":
    main()
