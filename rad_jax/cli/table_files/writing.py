"""Write batches of rows, to a file that appears whole or to standard output."""

import contextlib
import csv
import io
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from rad_jax.cli.table_files import workbooks
from rad_jax.cli.table_files.batch import Batch
from rad_jax.cli.table_files.formats import Format, format_of, through_compression
from rad_jax.io import locations, numerals

Add = Callable[[Batch], None]

_FORMULA = re.compile(r"\0([\t\r]|\s*([=@]|[-+](?!(\d+([.,]\d*)?([eE][-+]?\d+)?|[-+\s]*)\0)))")
"""The start of a formula, in cells that each have a NUL on both sides. A plain number is none."""


@contextlib.contextmanager
def writer(path: Path | None) -> Iterator[Add]:
    """A function that adds rows, in the format that the name says. With no name, CSV is printed."""
    with contextlib.ExitStack() as stack:
        if path is None:
            yield stack.enter_context(_csv_writer(sys.stdout.buffer, ","))
            return
        kind, target = format_of(path), stack.enter_context(locations.replacing(path))
        if kind is Format.CSV:
            file = through_compression(stack.enter_context(target.open("wb")), path, "wb")
            delimiter = "\t" if ".tsv" in path.suffixes else ","
            yield stack.enter_context(_csv_writer(stack.enter_context(file), delimiter))
        else:
            yield stack.enter_context(
                (_parquet_writer if kind is Format.PARQUET else workbooks.writer)(target)
            )


@contextlib.contextmanager
def _csv_writer(file: IO[bytes], delimiter: str) -> Iterator[Add]:
    is_first = True

    def add(batch: Batch) -> None:
        nonlocal is_first
        lines = csv.writer(text := io.StringIO(), delimiter=delimiter)
        if is_first:
            lines.writerow(_inert(batch.headers))
        is_first = False
        lines.writerows(
            zip(*(_inert(batch.cells(at)) for at in range(len(batch.columns))), strict=True)
        )
        file.write(text.getvalue().encode())

    yield add
    file.flush()


def _inert(cells: list[object]) -> list[object]:
    """The cells, with an apostrophe before any text that a spreadsheet would run as a formula."""
    if isinstance(next((cell for cell in cells if cell is not None), None), bool):
        cells = [str(cell).lower() if isinstance(cell, bool) else cell for cell in cells]
    texts = "\0".join([cell for cell in cells if isinstance(cell, str)])
    if not _FORMULA.search(f"\0{texts}\0"):
        return cells
    return [
        f"'{cell}"
        if isinstance(cell, str) and _FORMULA.match(f"\0{cell}\0") and not numerals.is_number(cell)
        else cell
        for cell in cells
    ]


@contextlib.contextmanager
def _parquet_writer(path: Path) -> Iterator[Add]:
    with contextlib.ExitStack() as stack:
        file: pyarrow.parquet.ParquetWriter | None = None

        def add(batch: Batch) -> None:
            nonlocal file
            columns = [
                _typed(column) if isinstance(column, np.ndarray) else column
                for column in batch.columns
            ]
            names = [
                header if isinstance(header, str) and header else name
                for header, name in zip(batch.headers, batch.names, strict=True)
            ]
            table = pa.Table.from_arrays(columns, names, metadata=batch.metadata)
            file = file or stack.enter_context(pyarrow.parquet.ParquetWriter(path, table.schema))
            file.write_table(table)

        yield add


def _typed(column: np.ndarray) -> pa.Array:
    """A CSV file's or a workbook's column is text, as any later cell may be."""
    if column.dtype != object:
        return pa.array(column)
    return pa.array([cell if cell is None else str(cell) for cell in column], pa.string())
