import importlib.util
import json
from pathlib import Path

import pytest
from matplotlib import pyplot as plt

NOTEBOOKS = sorted((Path(__file__).parent.parent / "notebooks").glob("*.ipynb"))


def code_cells(path):
    return [c for c in json.loads(path.read_text("utf-8"))["cells"] if c["cell_type"] == "code"]


def test_the_install_cell_is_the_same_everywhere_and_shows_pips_message(tmp_path, monkeypatch):
    (cell,) = {"".join(code_cells(path)[0]["source"]) for path in NOTEBOOKS}
    (tmp_path / "content").mkdir()
    monkeypatch.chdir(tmp_path / "content")
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: name != "rad_jax" or None)
    with pytest.raises(
        RuntimeError, match=r"(?s)SOURCE = '\.\.' failed.*(not installable|No module named pip)"
    ):
        exec(cell, {})


@pytest.mark.slow
@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_small_run_draws_the_committed_plots(path, tmp_path, monkeypatch):
    cells, shown, names = code_cells(path), [], {}
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RAD_JAX_SMALL", "1")
    monkeypatch.setattr(plt, "show", lambda: shown.append(plt.close("all")))
    for cell in cells:
        exec("".join(cell["source"]), names)
    committed = [
        out for cell in cells for out in cell["outputs"] if "image/png" in out.get("data", {})
    ]
    assert len(shown) == len(committed) > 0
