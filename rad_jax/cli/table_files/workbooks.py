"""Rows out of, and into, Excel's workbooks."""

import contextlib
import datetime as dt
import math
import warnings
from collections.abc import Callable, Iterator
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple, Self

from rad_jax.cli.table_files.batch import Batch, find_name

MOST_ROWS = 1_048_576
"""A sheet can hold no more."""
LONGEST_TEXT = 32_767
GENERAL = "General"


class Row(NamedTuple):
    """A sheet's row, up to its last filled cell. `number` is the one that Excel shows."""

    number: int
    values: list[object]
    formats: list[str]

    def fitted(self, width: int) -> Self:
        """With as many cells as the header."""
        if (short := width - len(self.values)) < 0:
            raise ValueError(
                f"Row {self.number} of the sheet has {self.values[-1]!r} to the right of the last "
                "header. Give that column a header, or clear it."
            )
        return self._replace(
            values=self.values + [None] * short, formats=self.formats + [GENERAL] * short
        )


def sheets(path: Path, only: str | None, stack: contextlib.ExitStack) -> dict[str, Iterator[Row]]:
    """Each sheet's rows. A formula gives the value that was saved with it, or else its text."""
    import openpyxl

    def opened(*, data_only: bool) -> "openpyxl.Workbook":
        with warnings.catch_warnings(action="ignore"):  # Of styles and extensions that it drops.
            try:
                book = openpyxl.load_workbook(path, read_only=True, data_only=data_only)
            except KeyError as error:
                raise ValueError(f"{path} is a zip file, but no workbook.") from error
        stack.callback(book.close)
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # A file may state too few rows, and lose the rest.
        return book

    def rows_of(title: str) -> Iterator[Row]:
        results = None
        for number, cells in enumerate(book[title].iter_rows(), 1):
            values = [cell.value for cell in cells]
            if any(cell.data_type == "f" for cell in cells):
                results = results or enumerate(opened(data_only=True)[title].values, 1)
                saved = next(row for at, row in results if at == number)
                values = [
                    getattr(v, "text", v) if s is None else s
                    for v, s in zip(values, saved, strict=True)
                ]
            while values and values[-1] in (None, ""):
                values.pop()
            yield Row(
                number, values, [cell.number_format or GENERAL for cell in cells[: len(values)]]
            )

    book = opened(data_only=False)
    titles = [sheet.title for sheet in book.worksheets]
    return {
        title: rows_of(title) for title in ([find_name(only, titles, "sheet")] if only else titles)
    }


@contextlib.contextmanager
def writer(path: Path) -> Iterator[Callable[[Batch], None]]:
    """A function that adds rows to a new workbook. Text is stored as text, never as a formula."""
    import openpyxl
    from openpyxl.cell import Cell, WriteOnlyCell
    from openpyxl.utils.exceptions import IllegalCharacterError

    book, count = openpyxl.Workbook(write_only=True), 0
    sheet = book.create_sheet()
    sheet.freeze_panes = "A2"

    def cell_of(value: object, number_format: str = GENERAL) -> Cell:
        try:
            cell = WriteOnlyCell(sheet, _storable(value))
        except IllegalCharacterError as error:
            raise ValueError(
                f"A workbook can't hold {value!r}. Write a CSV file instead."
            ) from error
        if isinstance(cell.value, str):
            cell.data_type = "s"
        if number_format != GENERAL:
            cell.number_format = number_format
        return cell

    def add(batch: Batch) -> None:
        nonlocal count
        if not count:
            sheet.append(list(map(cell_of, batch.headers)))
        if (count := (count or 1) + len(batch)) > MOST_ROWS:
            raise ValueError(f"A sheet holds at most {MOST_ROWS:,} rows. Write a CSV file instead.")
        columns = [
            map(cell_of, batch.cells(place), batch.formats.get(place, [GENERAL] * len(batch)))
            for place in range(len(batch.columns))
        ]
        for row in zip(*columns, strict=True):
            sheet.append(row)

    try:
        yield add
    except BaseException:
        sheet.close()
        raise
    book.save(path)


def _storable(value: object) -> object:
    """The value if a workbook holds it exactly, and otherwise its text."""
    if isinstance(value, float):
        return value if math.isfinite(value) else None if math.isnan(value) else str(value)
    if isinstance(value, int | Decimal):
        is_exact = len(str(value).strip("-")) <= 15 or (
            isinstance(value, int) and abs(value) < 2**53
        )
        return value if is_exact else str(value)
    is_plain = isinstance(value, dt.date | dt.time | dt.timedelta) and not getattr(
        value, "tzinfo", None
    )
    if len(text := str(value)) > LONGEST_TEXT:
        raise ValueError(
            f"A sheet's cell holds at most {LONGEST_TEXT:,} characters. Write a CSV file instead."
        )
    return value if is_plain or value is None else text or None
