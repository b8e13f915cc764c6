"""The results of a sweep, as tables."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from rad_jax.status import Status

if TYPE_CHECKING:
    import pandas as pd

METRICS = ("auroc", "average_precision")


@dataclass(frozen=True, eq=False)
class SweepResult:
    """What `sweep` returns. Printing it shows the summary.

    Attributes:
        settings: The grid's values at each setting, in order.
        seeds: The seeds.
        columns: Each result by name, as an array of shape (settings, seeds).
    """

    settings: list[dict[str, Any]]
    seeds: list[int]
    columns: dict[str, np.ndarray]

    def to_pandas(self) -> "pd.DataFrame":
        """A row a run: seed, the grid's keys, auroc, average_precision, status, objective, steps.

        A run with no usable scores has NaN metrics, and its status says why.
        """
        table = self._settings()
        table = table.loc[table.index.repeat(len(self.seeds))].reset_index(drop=True)
        table.insert(0, "seed", np.tile(self.seeds, len(self.settings)))
        columns = {name: self.columns[name].ravel() for name in (*METRICS, *self.columns)}
        columns["status"] = np.array([str(status) for status in Status])[columns["status"]]
        return table.assign(**columns)

    def summary(self) -> "pd.DataFrame":
        """A row a setting: each metric's mean and standard error over seeds, and two counts.

        `runs` is the number of runs behind the means. `failed` is the number whose status reports
        a problem; of those, only runs that met the step limit count in the means.
        """
        import pandas as pd

        table = self._settings()
        for name in METRICS:
            values = pd.DataFrame(self.columns[name], dtype=float)
            table[name], table[f"{name}_se"] = values.mean(axis=1), values.sem(axis=1)
        table["runs"] = np.isfinite(self.columns["auroc"]).sum(1)
        table["failed"] = np.array([not s.ok for s in Status])[self.columns["status"]].sum(1)
        return table

    def _settings(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(self.settings, index=range(len(self.settings)))

    def __len__(self) -> int:
        return len(self.settings) * len(self.seeds)

    def __repr__(self) -> str:
        lines = [self.summary().round(4).to_string(index=False, max_rows=60)]
        for code, count in zip(*np.unique(self.columns["status"], return_counts=True), strict=True):
            if not (status := Status(code)).ok:
                lines.append(f"{count} of {len(self)} runs ended as {status}. {status.remedy}")
        return "\n".join(lines)
