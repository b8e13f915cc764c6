import jax
import pytest
from typer.testing import CliRunner

import rad_jax as rad
from rad_jax.cli import app
from rad_jax.device_check import report, trials


@pytest.mark.slow
def test_every_trial_passes_here(capsys):
    passed = rad.check()
    assert passed, capsys.readouterr().out
    assert len(passed) == len(trials.TRIALS)


def test_a_device_that_rounds_or_crashes_fails_the_command(monkeypatch):
    def rounded(fitted, x):
        return rad.score(fitted, x).astype("bfloat16").astype("float32")

    crashing = trials.Trial("crash", lambda: 1 / 0, 1)
    monkeypatch.setattr(trials, "score", rounded)
    monkeypatch.setattr(report, "TRIALS", (trials.TRIALS[0], crashing, trials.TRIALS[1]))
    run = CliRunner().invoke(app, ["check"])
    assert run.exit_code == 1
    assert f"jax {jax.__version__}" in run.output
    assert "FAILED: ZeroDivisionError" in run.output
    assert run.output.endswith("Failed: linear, square loss: scores; crash.\n")
