"""Write a small file of each kind, for a new format version: python -m tests.formats.make v2.tar.xz

Archives that are already here are never written again, as they stand for what users have stored.
"""

import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np

import rad_jax as rad

# Plain arithmetic, as a generator's stream may change between versions of NumPy.
X = np.sin(np.arange(240.0).reshape(80, 3) ** 2) + 2 * (np.arange(80) % 8 == 0)[:, None]
TRUTH = np.arange(80) % 8 == 0
DATA = rad.Data.from_groups(normal=X[1:8], anomaly=X[:24:8], unlabeled=X[24:])
ROWS = [
    {"x": x, "kind": "abc"[i % 3], "day": f"2024-03-{1 + i % 28:02}", "note": f"row {i} w{i % 5}"}
    for i, x in enumerate(np.where(np.arange(80) % 7, X[:, 0], np.nan).tolist())
]
LABELS = np.where(np.arange(80) < 40, np.where(TRUTH, "anomaly", "normal"), None)
RECIPES = {
    "linear": rad.shallow("square"),
    "kernel": rad.shallow("square", features="rbf", components=8),
    "network": rad.deep(rad.networks.MLP((4,), batch_norm=True), steps=3),
    "default network": rad.deep(steps=3),
}


def sweep(directory):
    task = rad.protocols.tabular(X, TRUTH, labeled_fraction=0.3)
    options = {"directory": directory, "keep": ["model", "scores"]}
    return rad.sweep(RECIPES["linear"], task, {"a": [0.1, 0.5]}, 2, **options)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        folder, expected = Path(name), {}
        for name, recipe in RECIPES.items():
            options = {"checkpoint": folder / "checkpoint"} if name == "network" else {}
            rad.save(fitted := rad.fit(recipe, DATA, **options), folder / name)
            expected[name] = rad.score(fitted, X)
        for name, recipe in {"detector": None, "detector of a recipe": RECIPES["linear"]}.items():
            rad.save(detector := rad.Detector(recipe).fit(ROWS, LABELS), folder / name)
            expected[name] = detector.decision_function(ROWS)
        np.savez(
            folder / "expected.npz", auroc=sweep(folder / "sweep").columns["auroc"], **expected
        )
        with tarfile.open(Path(__file__).parent / sys.argv[1], "x:xz") as archive:
            anonymous = {"uid": 0, "gid": 0, "uname": "", "gname": ""}
            archive.add(folder, ".", filter=lambda member: member.replace(**anonymous, deep=False))
