import runpy
import sys
from pathlib import Path

import jax
import pandas as pd
import pytest
from matplotlib import pyplot as plt

import rad_jax as rad

EXAMPLES = Path(__file__).parent.parent / "examples"


@pytest.mark.slow
@pytest.mark.parametrize("script", ["sweep_one_machine.py", "sweep_many_hosts.py"])
def test_a_script_ends_in_a_table_and_a_figure(script, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    monkeypatch.setattr(sys, "argv", [script, str(tmp_path)])
    monkeypatch.setattr(rad, "enable_compilation_cache", lambda: None)
    monkeypatch.setattr(jax.distributed, "initialize", lambda: None)  # It would look for a cluster.
    runpy.run_path(str(EXAMPLES / script), run_name="__main__")
    plt.close("all")
    assert len(pd.read_csv(tmp_path / "runs.csv")) == len(rad.load_sweep(tmp_path)) == 720
    assert (tmp_path / "l2.png").stat().st_size > 10_000
