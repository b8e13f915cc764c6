import subprocess
import sys

import pytest


def output_of(code):
    return subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout


@pytest.mark.slow
def test_loading_all_but_the_detector_needs_no_optional_library_and_changes_no_setting():
    code = """
import sys, jax
before = dict(jax.config.values)
import rad_jax
for name in set(rad_jax.__all__) - {"Detector", "PartialKFold", "partial_auroc", "check"}:
    getattr(rad_jax, name)
assert all(jax.config.values[name] == value for name, value in before.items())
print({"pandas", "sklearn", "matplotlib", "tqdm", "typer", "pooch"} & set(sys.modules))
"""
    assert output_of(code) == "set()\n"


def test_the_command_line_starts_without_jax():
    assert output_of("import sys, rad_jax.cli; print('jax' in sys.modules)") == "False\n"
