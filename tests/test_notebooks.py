import json
from pathlib import Path

import pytest
from matplotlib import pyplot as plt

NOTEBOOKS = sorted((Path(__file__).parent.parent / "notebooks").glob("*.ipynb"))


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_small_run_draws_the_committed_plots(path, tmp_path, monkeypatch):
    cells = [c for c in json.loads(path.read_text("utf-8"))["cells"] if c["cell_type"] == "code"]
    shown, names = [], {}
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RAD_JAX_SMALL", "1")
    monkeypatch.setattr(plt, "show", lambda: shown.append(plt.close("all")))
    for cell in cells:
        exec("".join(cell["source"]), names)
    committed = [
        out for cell in cells for out in cell["outputs"] if "image/png" in out.get("data", {})
    ]
    assert len(shown) == len(committed) > 0
