"""The results of a sweep: its tables, and any one of its runs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, TypedDict, Unpack

import numpy as np
from jax import Array

from rad_jax.core.arrays import Values
from rad_jax.core.settings import refuse_unknown
from rad_jax.core.splits import Split
from rad_jax.core.status import Status
from rad_jax.fitted import Fitted, score
from rad_jax.fitting import fit
from rad_jax.persistence import fits
from rad_jax.protocols.task import key_of
from rad_jax.sweeps import paper_tables
from rad_jax.sweeps.grid import Setting
from rad_jax.sweeps.records import REPORTED, Cells, Fetchers

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

MAX_CELLS = 100_000_000


class TableOptions(TypedDict, total=False):
    """The keyword arguments of `SweepResult.table`."""

    columns: str | Sequence[str]
    digits: int
    alpha: float
    best: str


@dataclass(frozen=True, eq=False)
class SweepResult:
    """What `sweep` and `load_sweep` return. Printing it shows the summary.

    Attributes:
        settings: The grid's values at each setting, in order.
        seeds: The seeds.
        columns: Each result by name, as an array of shape (settings, seeds).
        tasks: A number for each setting, which is equal where they meet the same splits.
        errors: What the runs of this call with the status `error` raised, by row of `to_pandas`.
    """

    settings: list[Cells]
    seeds: list[int]
    columns: dict[str, np.ndarray]
    tasks: np.ndarray | None = None
    _kept: Fetchers = field(default_factory=dict)
    _sources: Sequence[Setting] = ()
    errors: dict[int, str] = field(default_factory=dict)

    @property
    def metrics(self) -> list[str]:
        """The names of the metrics."""
        return [name for name in self.columns if name not in REPORTED]

    def to_pandas(self) -> "pd.DataFrame":
        """A row a finished run: seed, the grid's keys, the metrics, status, objective and steps.

        A run with no usable scores has NaN metrics, and its status says why.

        Returns:
            The frame.

        >>> import rad_jax as rad
        >>> task = rad.protocols.tabular(np.arange(200.0)[:, None], np.arange(200) >= 160)
        >>> result = rad.sweep(rad.shallow("square"), task, {"a": [0.1, 0.9]}, seeds=2)
        >>> result.to_pandas().columns.tolist()
        ['seed', 'a', 'auroc', 'average_precision', 'status', 'objective', 'steps']
        """
        table = self._settings()
        table = table.loc[table.index.repeat(len(self.seeds))].reset_index(drop=True)
        table.insert(0, "seed", np.tile(self.seeds, len(self.settings)))
        table = table.assign(**{name: values.ravel() for name, values in self._shown().items()})
        return table[self._finished.ravel()]

    def to_xarray(self) -> "xr.Dataset":
        """A variable a column, with a dimension for each grid key and for the seed.

        Combinations that a list of settings leaves out are NaN.

        Returns:
            The data set.

        >>> import rad_jax as rad
        >>> task = rad.protocols.tabular(np.arange(200.0)[:, None], np.arange(200) >= 160)
        >>> result = rad.sweep(rad.shallow("square"), task, {"a": [0.1, 0.9]}, seeds=2)
        >>> result.to_xarray().auroc.dims
        ('a', 'seed')
        """
        import pandas as pd
        import xarray as xr

        axes = {key: pd.factorize(values) for key, values in self._settings().items()}
        shape = [len(labels) for _, labels in axes.values()]
        if np.prod(shape, dtype=float) * len(self.seeds) > MAX_CELLS:
            raise ValueError(
                f"A grid of {shape} settings by {len(self.seeds)} seeds is over the limit of "
                f"{MAX_CELLS:,} cells. Use to_pandas."
            )
        places = tuple(codes for codes, _ in axes.values())

        def spread(values: np.ndarray) -> np.ndarray:
            is_text = values.dtype.kind == "U"
            dense = np.full((*shape, len(self.seeds)), np.nan, object if is_text else float)
            dense[places] = values
            return dense

        coords = {key: labels.to_numpy() for key, (_, labels) in axes.items()}
        coords["seed"] = np.array(self.seeds)
        return xr.Dataset({k: (list(coords), spread(v)) for k, v in self._shown().items()}, coords)

    def summary(self) -> "pd.DataFrame":
        """A row a setting: each metric's mean and standard error over seeds, and three counts.

        `runs` is the number of runs behind the means. `failed` is the number whose status reports
        a problem. Of those, runs that met the step limit count in the means, and so do the
        `collapsed` ones, which score all rows alike and have an AUROC of 0.5.

        Returns:
            The frame.

        >>> import rad_jax as rad
        >>> task = rad.protocols.tabular(np.arange(200.0)[:, None], np.arange(200) >= 160)
        >>> result = rad.sweep(rad.shallow("square"), task, {"a": [0.1, 0.9]}, seeds=2)
        >>> result.summary().runs.tolist()
        [2, 2]
        """
        table = self._settings()
        for name in self.metrics:
            table[name], table[f"{name}_se"] = paper_tables.mean_and_error(self.columns[name])
        table["runs"] = np.isfinite(self.columns["auroc"]).sum(1)
        failed = np.array([not status.ok for status in Status])[self.columns["status"]]
        table["failed"] = (failed & self._finished).sum(1)
        table["collapsed"] = self._collapsed
        return table

    def table(
        self,
        metric: str = "auroc",
        *,
        columns: str | Sequence[str] = (),
        digits: int = 2,
        alpha: float = 0.05,
        best: str = "highest",
    ) -> paper_tables.Table:
        """A table for a paper, with cells like "0.93 (0.01)": the mean and its standard error.

        Among settings that met the same splits, the best is bold, and so is each that a paired
        t-test over the seeds can't tell from it. There is no correction for multiple tests.
        A cell with collapsed runs ends in † and their number, which a note explains.

        Args:
            metric: What the cells show.
            columns: The grid keys that go across the page. The others go down it.
            digits: After the decimal point.
            alpha: The two-sided test's level.
            best: "highest" or "lowest".

        Returns:
            The table, which prints as Markdown and has `latex()`.

        >>> import rad_jax as rad
        >>> task = rad.protocols.tabular(np.arange(200.0)[:, None], np.arange(200) >= 160)
        >>> result = rad.sweep(rad.shallow("square"), task, {"a": [0.1, 0.9]}, seeds=2)
        >>> result.table().rows
        [['a', 'auroc'], ['0.1', '1.00 (0.00)'], ['0.9', '1.00 (0.00)']]
        """
        columns = [columns] if isinstance(columns, str) else list(columns)
        refuse_unknown("metric", [metric], self.metrics)
        refuse_unknown("grid key", columns, self.settings[0])
        refuse_unknown("best", [best], ("highest", "lowest"))
        values = self.columns[metric]
        tasks = np.zeros(len(values)) if self.tasks is None else self.tasks
        marked = paper_tables.tied_with_best(values if best == "highest" else -values, tasks, alpha)
        return paper_tables.lay_out(
            self.settings, metric, values, marked, self._collapsed, columns, digits
        )

    def to_markdown(self, metric: str = "auroc", **options: Unpack[TableOptions]) -> str:
        """`table`, as Markdown.

        Args:
            metric, options: As in `table`.

        Returns:
            The text.

        >>> import rad_jax as rad
        >>> task = rad.protocols.tabular(np.arange(200.0)[:, None], np.arange(200) >= 160)
        >>> result = rad.sweep(rad.shallow("square"), task, {"a": [0.1, 0.9]}, seeds=2)
        >>> print(result.to_markdown(columns="a", digits=1))
        | a = 0.1 | a = 0.9 |
        | --: | --: |
        | **1.0 (0.0)** | **1.0 (0.0)** |
        """
        return self.table(metric, **options).markdown()

    def to_latex(self, metric: str = "auroc", **options: Unpack[TableOptions]) -> str:
        """`table`, as a LaTeX tabular that uses the booktabs package.

        Args:
            metric, options: As in `table`.

        Returns:
            The text.

        >>> import rad_jax as rad
        >>> task = rad.protocols.tabular(np.arange(200.0)[:, None], np.arange(200) >= 160)
        >>> result = rad.sweep(rad.shallow("square"), task, {"a": [0.1, 0.9]}, seeds=2)
        >>> result.to_latex().count("textbf")
        2
        """
        return self.table(metric, **options).latex()

    def model(self, row: int | None = None, /, **where: object) -> Fitted:
        """One run's model: the kept one, or else the same fit made again.


        Args:
            row: The run's row in `to_pandas`.
            where: Or its cells, as in `seed=3, a=0.5`.

        Returns:
            The fit.

        >>> import rad_jax as rad
        >>> task = rad.protocols.tabular(np.arange(200.0)[:, None], np.arange(200) >= 160)
        >>> result = rad.sweep(rad.shallow("square"), task, {"a": [0.1, 0.9]}, seeds=2)
        >>> result.model(seed=1, a=0.9).recipe.settings["a"]
        0.9
        """
        run = self._find(row, where)
        if (run, "model") not in self._kept:
            key, split = self._split(run, "model")
            fitted = fit(self._sources[run // len(self.seeds)].recipe, split.train, key)
            now, then = float(fitted.objective), self.columns["objective"].ravel()[run]
            # A deep run is too sensitive to rounding for its objective to tell.
            if not fitted.recipe.solver.takes_steps and abs(now - then) > 0.01 * (1 + abs(then)):
                raise ValueError(
                    f"This run's objective was {then:.4g}, but fitting it again gives {now:.4g}, "
                    "so its code or data has changed. Sweep again, with keep='model'."
                )
            return fitted
        if isinstance(kept := self._kept[run, "model"](), Fitted):
            return kept
        recipe = self._sources[run // len(self.seeds)].recipe if self._sources else None
        return fits.rebuild(kept, fits.own_parts(kept, recipe))

    def history(self, row: int | None = None, /, **where: object) -> Mapping[str, Values]:
        """One run's `Fitted.history`.

        Args:
            row, where: As in `model`.

        Returns:
            The risk and its terms by name. A built-in shallow fit has none.

        >>> import rad_jax as rad
        >>> task = rad.protocols.tabular(np.arange(200.0)[:, None], np.arange(200) >= 160)
        >>> result = rad.sweep(rad.shallow("square"), task, {"a": [0.1, 0.9]}, seeds=2)
        >>> result.history(0)
        {}
        """
        run = self._find(row, where)
        if (run, "history") in self._kept:
            return self._kept[run, "history"]()
        return self.model(run).history

    def scores(self, row: int | None = None, /, **where: object) -> tuple[np.ndarray, np.ndarray]:
        """One run's scores of its test rows, and which of those are anomalies.

        Args:
            row, where: As in `model`.

        Returns:
            The scores and the truth, each of shape (test rows,).

        >>> import rad_jax as rad
        >>> task = rad.protocols.tabular(np.arange(200.0)[:, None], np.arange(200) >= 160)
        >>> result = rad.sweep(rad.shallow("square"), task, {"a": [0.1, 0.9]}, seeds=2)
        >>> float(rad.metrics.auroc(*result.scores(0)))
        1.0
        """
        run = self._find(row, where)
        if (run, "scores") in self._kept:
            return self._kept[run, "scores"]()
        _, x_test, is_anomaly = self._split(run, "scores")[1]
        return np.asarray(score(self.model(run), x_test)), np.asarray(is_anomaly, bool)

    def _split(self, run: int, wanted: str) -> tuple[Array, Split]:
        if not self._sources:
            raise LookupError(
                f"This run's {wanted} wasn't kept, and a folder holds no data to fit it to. Call "
                "sweep again with this directory, which repeats no run, and ask its result."
            )
        key = key_of(self.seeds[run % len(self.seeds)])
        return key, self._sources[run // len(self.seeds)].task(key)

    def _find(self, row: int | None, where: dict[str, object]) -> int:
        refuse_unknown("grid key", where, ["seed", *self.settings[0]])
        seed = where.pop("seed", None)
        matches = np.outer(
            [where.items() <= cells.items() for cells in self.settings],
            [seed is None or seed == its for its in self.seeds],
        )
        runs = np.flatnonzero(matches & self._finished)
        runs = runs if row is None else runs[runs == row]
        if len(runs) != 1:
            raise LookupError(
                f"That picks {len(runs)} finished runs. Give a row of to_pandas(), or values for "
                f"{', '.join(['seed', *self.settings[0]])}."
            )
        return int(runs[0])

    @property
    def _collapsed(self) -> np.ndarray:
        return (self.columns["status"] == Status.COLLAPSED).sum(1)

    @property
    def _finished(self) -> np.ndarray:
        return self.columns["status"] != Status.PENDING

    def _shown(self) -> dict[str, np.ndarray]:
        """The columns with the metrics first, statuses as text, and no name of a grid key."""
        shown = {name: self.columns[name] for name in (*self.metrics, *self.columns)}
        shown["status"] = np.array([str(status) for status in Status])[shown["status"]]
        return {f"{k}_taken" if k in self.settings[0] else k: v for k, v in shown.items()}

    def _settings(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(self.settings, index=range(len(self.settings)))

    def __getstate__(self) -> dict[str, object]:
        """A pickled result leaves the data and the user's functions behind."""
        return {**vars(self), "_sources": ()}

    def __len__(self) -> int:
        return int(self._finished.sum())

    def __repr__(self) -> str:
        lines, codes = [self.summary().round(4).to_string(index=False, max_rows=60)], self.columns
        for code, count in zip(*np.unique(codes["status"], return_counts=True), strict=True):
            if not (status := Status(code)).ok:
                verb = "are" if status is Status.PENDING else "ended as"
                lines.append(
                    f"{count} of {codes['status'].size} runs {verb} {status}. {status.remedy}"
                )
        for row in list(self.errors)[:1]:
            lines.append(
                f"Row {row} raised {self.errors[row]}. result.model({row}) raises it again."
            )
        return "\n".join(lines)
