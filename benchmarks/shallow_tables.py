"""Reproduce the paper's Tables 5 and 6 with the default penalty, beside the published figures."""

import argparse

import jax
import numpy as np
import pandas as pd
from sklearn.linear_model import SGDClassifier

import rad_jax as rad
from benchmarks import paper, shallow_peers


def measure(dataset: str, seeds: int) -> pd.DataFrame:
    """A row a cell. A set that isn't in the paper has no published figure."""
    x, is_anomaly = rad.datasets.adbench(dataset)
    task = rad.protocols.tabular(x, is_anomaly)
    summary = rad.sweep(rad.shallow(), task, paper.grid(is_anomaly.mean()), seeds).summary()
    table = pd.DataFrame(paper.cells(paper.TEN[0]))
    published = [float(cell["auc"]) for cell in paper.cells(dataset)] or float("nan")
    counts = {"collapsed": summary.collapsed, "failed": summary.failed - summary.collapsed}
    return table.assign(dataset=dataset, auc=published, ours=summary.auroc, **counts)


def sgd_where_collapsed(dataset: str, seeds: int) -> pd.DataFrame:
    """What the authors' solver gives on the very splits and settings where the optimum is constant.

    `excess` is its hinge risk, with no penalty, less the constant's.
    """
    x, is_anomaly = rad.datasets.adbench(dataset)
    task = rad.protocols.tabular(x, is_anomaly)
    runs = rad.sweep(rad.shallow(), task, paper.grid(is_anomaly.mean()), seeds).to_pandas()
    found = []
    for run in runs[runs.status == "collapsed"].to_dict("records"):
        train, x_test, truth = jax.device_get(task(jax.random.key(run["seed"])))
        rows, labels, weights = shallow_peers.weighted_rows(train.x, np.argmax(train.groups, 0))
        numbers = run["a"], run["anomaly_prior"]
        model = SGDClassifier("hinge", alpha=0.01, random_state=run["seed"])
        model.fit(rows, labels, sample_weight=weights(*numbers))
        risk = rad.unbiased_risk(model.decision_function(train.x), train.groups, "hinge", *numbers)
        auroc = rad.metrics.auroc(model.decision_function(x_test), truth)
        found.append({"excess": float(risk) - run["objective"], "auroc": float(auroc)})
    return pd.DataFrame(found)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=paper.TEN, help="ADBench sets")
    parser.add_argument("--seeds", type=int, default=30)
    args = parser.parse_args()
    table = pd.concat([measure(dataset, args.seeds) for dataset in args.sets])

    published = table.auc.map(" ({:.3g})".format).where(table.auc.notna(), "")
    table["cell"] = table.ours.map("{:.3f}".format) + published
    table["cell"] += table.collapsed.map(" †{}".format).where(table.collapsed > 0, "")
    for number, key in (("5", "anomaly_prior"), ("6", "a")):
        rows = table[table.table == number]
        wide = rows.pivot_table("cell", ["dataset", "loss"], key, "first", sort=False)
        print(f"\nTable {number}: our AUROC (published) †collapsed runs\n{wide.to_string()}")

    table["gain"] = table.ours - table.auc
    columns = {"ours": "mean", "auc": "mean", "gain": "min", "collapsed": "sum", "failed": "sum"}
    by_set = table.groupby("dataset", sort=False).agg(columns)
    by_set.loc["all"] = table.agg(columns)
    by_set.columns = pd.Index(["rad_jax", "published", "worst cell", "collapsed", "failed"])
    print(f"\n{by_set.astype({'collapsed': int, 'failed': int}).round(3).to_string()}")

    if affected := list(table.dataset[table.collapsed > 0].unique()):
        sgd = pd.concat([sgd_where_collapsed(dataset, args.seeds) for dataset in affected])
        print(f"\nSGD on the collapsed runs\n{sgd.describe().round(3).to_string()}")


if __name__ == "__main__":
    main()
