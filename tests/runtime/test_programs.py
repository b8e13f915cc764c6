import jax
import pytest

import rad_jax as rad
from rad_jax.runtime import programs
from tests.reference import as_data, three_groups


@pytest.mark.skipif(not programs.LIMIT.exists(), reason="only Linux limits memory maps")
@pytest.mark.parametrize(("limit", "compiles_again"), [(10**9, False), (10, True)])
def test_programs_are_dropped_only_when_maps_run_short(
    limit, compiles_again, tmp_path, monkeypatch, traces
):
    data = as_data(three_groups())
    ones = jax.jit(lambda x: x + 1)
    ones(1.0)
    first = rad.fit(rad.shallow("square"), data)
    (tmp_path / "limit").write_text(f"{limit}\n")
    monkeypatch.setattr(programs, "LIMIT", tmp_path / "limit")
    programs.has_traced.set()
    traces.clear()
    again = rad.fit(rad.shallow("square"), data)
    assert bool(traces) == compiles_again
    assert again.objective == first.objective
    traces.clear()
    assert float(ones(1.0)) == 2 and not traces  # Other code's programs stay.
