import re

import pytest
from matplotlib.image import imread
from typer.testing import CliRunner

from rad_jax.cli import app


@pytest.mark.slow
def test_demo_prints_a_table_and_saves_a_plot(tmp_path, monkeypatch):
    monkeypatch.setattr("rad_jax.runtime.caching.enable_compilation_cache", lambda: None)
    run = CliRunner().invoke(app, ["demo", "--seeds", "4", "--plot", str(tmp_path / "demo.png")])
    assert run.exit_code == 0, run.output
    assert float(re.search(r"square +1\.000 (\S+)", run.output)[1]) > 0.8
    assert imread(tmp_path / "demo.png").std() > 0.05


def test_demo_refuses_a_bad_path_before_working(tmp_path):
    run = CliRunner().invoke(app, ["demo", "--plot", str(tmp_path / "nowhere/demo.png")])
    assert run.exit_code == 2
    assert "Finding" not in run.output
