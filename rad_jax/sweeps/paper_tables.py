"""Tables for papers: means with standard errors, and the best in bold."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from rad_jax.core.settings import real, whole
from rad_jax.sweeps.records import Cells

_LATEX = {char: f"\\{char}" for char in "&%$#_{}"} | {
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"},
    "†": r"\dag{}",
}
COLLAPSE_NOTE = "†n: n runs collapsed to a constant score."


class Bold(str):
    """A cell that is to be set in bold."""


class Table(NamedTuple):
    """Rows of text, the header first. Notebooks show it formatted."""

    rows: list[list[str]]
    labels: int
    """How many of the first columns hold labels."""
    note: str = ""
    """What stands under the table."""

    def markdown(self) -> str:
        """The table in Markdown."""
        special = r"[\\`*|<>\[\]&$~]|(?<![^\W_])_|_(?![^\W_])"  # An underscore in a word is safe.
        header, *body = self._cells(lambda text: re.sub(special, r"\\\g<0>", text), "**{}**")
        rule = [":--"] * self.labels + ["--:"] * (len(header) - self.labels)
        lines = [f"| {' | '.join(row)} |" for row in (header, rule, *body)]
        return "\n".join([*lines, "", self.note] if self.note else lines)

    def latex(self) -> str:
        """The table as a LaTeX tabular that uses the booktabs package."""
        cells = self._cells(_in_latex, r"\textbf{{{}}}")
        header, *body = (" & ".join(row) + r" \\" for row in cells)
        layout = "l" * self.labels + "r" * (len(cells[0]) - self.labels)
        top = rf"\begin{{tabular}}{{{layout}}}", r"\toprule", header, r"\midrule"
        note = [rf"\multicolumn{{{len(layout)}}}{{l}}{{{_in_latex(self.note)}}} \\"] * bool(
            self.note
        )
        return "\n".join([*top, *body, r"\bottomrule", *note, r"\end{tabular}"])

    def _cells(self, escape: Callable[[str], str], bold: str) -> list[list[str]]:
        return [
            [
                bold.format(escape(c)) if isinstance(c, Bold) else escape(" ".join(c.split()))
                for c in row
            ]
            for row in self.rows
        ]

    def __repr__(self) -> str:
        return self.markdown()

    def _repr_markdown_(self) -> str:
        return self.markdown()


def _in_latex(text: str) -> str:
    return text.translate(str.maketrans(_LATEX))


def mean_and_error(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's mean and standard error, of its values that aren't NaN."""
    count = (~np.isnan(values)).sum(1)
    with np.errstate(invalid="ignore", divide="ignore"):
        mean = np.nansum(values, 1) / count
        variance = np.nansum((values - mean[:, None]) ** 2, 1) / (count - 1)
        return mean, np.sqrt(variance / count)


def tied_with_best(values: np.ndarray, groups: np.ndarray, alpha: float) -> np.ndarray:
    """Which rows have their group's highest mean, or can't be told from it by a paired t-test."""
    from scipy.special import stdtr

    alpha, marked = real(0, 1, "()")("alpha", alpha), np.zeros(len(values), bool)
    has_values = ~np.isnan(values).all(1)
    for group in np.unique(groups[has_values]):
        rows = np.flatnonzero((groups == group) & has_values)
        gaps = values[rows[mean_and_error(values[rows])[0].argmax()]] - values[rows]
        gap, error = mean_and_error(gaps)
        with np.errstate(invalid="ignore", divide="ignore"):
            p = 2 * stdtr((~np.isnan(gaps)).sum(1) - 1, -abs(gap) / error)
        marked[rows] = (gap <= 0) | (p >= alpha)  # With one seed there is no test.
    return marked


def lay_out(
    settings: Sequence[Cells],
    metric: str,
    values: np.ndarray,
    marked: np.ndarray,
    collapsed: np.ndarray,
    across: list[str],
    digits: int,
) -> Table:
    """A cell a setting, with the keys in `across` spread over the columns.

    `marked` says which settings are bold, and `collapsed` how many of their runs collapsed.
    """
    digits, down = whole(0, 12)("digits", digits), [key for key in settings[0] if key not in across]
    cells: dict[tuple[object, ...], dict[tuple[object, ...], str]] = {}
    for setting, mean, error, is_marked, count in zip(
        settings, *mean_and_error(values), marked, collapsed, strict=True
    ):
        text = f"{mean:.{digits}f}" + ("" if np.isnan(error) else f" ({error:.{digits}f})")
        text += f" †{count}" if count else ""
        row, column = (tuple(setting[key] for key in keys) for keys in (down, across))
        shown = "–" if np.isnan(mean) else Bold(text) if is_marked else text
        cells.setdefault(row, {})[column] = shown

    def title(column: tuple[object, ...]) -> str:
        pairs = zip(across, column, strict=True)
        names = (
            v if isinstance(v, str) and v != "default" else f"{k} = {_label(v)}" for k, v in pairs
        )
        return ", ".join(names) or metric

    columns = list(dict.fromkeys(column for found in cells.values() for column in found))
    body = [
        [*map(_label, row), *(found.get(column, "") for column in columns)]
        for row, found in cells.items()
    ]
    return Table(
        [[*down, *map(title, columns)], *body], len(down), COLLAPSE_NOTE if collapsed.any() else ""
    )


def _label(value: object) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value)
