"""Read a table in batches. Its header is the first row that has the columns that are wanted."""

import contextlib
import csv
import gzip
import io
import itertools
import lzma
import sys
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from rad_jax.cli.table_files import stray_rows, workbooks
from rad_jax.cli.table_files.batch import Batch, names_of, same_name
from rad_jax.cli.table_files.formats import Format, format_of, through_compression
from rad_jax.io import numerals

HEAD_ROWS = 30
"""The header must be among this many first rows. Those above it are a title."""
BATCH_CELLS = 1 << 19
DELIMITERS = ",;\t|"
STANDARD_INPUT = Path("-")
MOST_SHOWN = 40

Place = TypeVar("Place")
Row = TypeVar("Row")


class Source(NamedTuple):
    """A file, and what the user has said of it."""

    path: Path
    decimal: str | None = None
    encoding: str = "utf-8"
    sheet: str | None = None


class Table(NamedTuple):
    """An open table.

    Attributes:
        names: Of its columns.
        decimal: How its text writes numbers, as `numerals.parse` takes it.
        batches: Its rows in order. There is always one batch, if only an empty one.
    """

    names: list[str]
    decimal: str | None
    batches: Iterator[Batch]


@contextlib.contextmanager
def read(source: Source, wanted: Sequence[str]) -> Iterator[Table]:
    """Open a table that has these columns, in any letter case, to be read in bounded memory."""
    readers = {Format.CSV: _csv, Format.WORKBOOK: _workbook, Format.PARQUET: _parquet}
    with contextlib.ExitStack() as stack:
        try:
            yield readers[format_of(source.path)](source, wanted, stack)
        except UnicodeError as error:
            raise ValueError(
                f"{source.path} isn't {source.encoding} text. Save it as UTF-8 CSV, or give "
                "--encoding."
            ) from error
        except (
            EOFError,
            gzip.BadGzipFile,
            lzma.LZMAError,
            pa.ArrowInvalid,
            zipfile.BadZipFile,
            zlib.error,
        ) as error:
            raise ValueError(
                f"Can't read {source.path}: it is damaged, or misnamed. {error}"
            ) from error


def _parquet(source: Source, wanted: Sequence[str], stack: contextlib.ExitStack) -> Table:
    file = stack.enter_context(pyarrow.parquet.ParquetFile(source.path))
    schema = file.schema_arrow
    _header_among([(None, schema.names)], wanted, source.path)
    parts = (pa.table(part) for part in file.iter_batches(_batch_rows(len(schema))))
    tables = parts if file.metadata.num_rows else [schema.empty_table()]
    batches = (Batch(schema.names, table.columns, metadata=schema.metadata) for table in tables)
    return Table(names_of(schema.names), source.decimal, batches)


def _workbook(source: Source, wanted: Sequence[str], stack: contextlib.ExitStack) -> Table:
    sheets = workbooks.sheets(source.path, source.sheet, stack)
    heads = {name: list(itertools.islice(rows, HEAD_ROWS)) for name, rows in sheets.items()}
    holders = [
        name for name in sheets if not all(_lacks(row.values, wanted) for row in heads[name])
    ]
    if len(holders) > 1:
        raise ValueError(f"The sheets {holders} of {source.path} all hold the table. Give --sheet.")
    rows = [((name, at), row.values) for name in sheets for at, row in enumerate(heads[name])]
    (name, at), headers = _header_among(rows, wanted, source.path)
    body = (row for row in itertools.chain(heads[name][at + 1 :], sheets[name]) if row.values)

    def batches() -> Iterator[Batch]:
        for some in _pieces(body, len(headers)):
            fitted = [row.fitted(len(headers)) for row in some]
            values = _by_column([row.values for row in fitted], len(headers))
            formats = _by_column([row.formats for row in fitted], len(headers))
            yield Batch(list(headers), list(values), dict(enumerate(formats)))

    return Table(names_of(headers), source.decimal, stray_rows.refused(batches(), source.path))


def _csv(source: Source, wanted: Sequence[str], stack: contextlib.ExitStack) -> Table:
    path = source.path
    raw = sys.stdin.buffer if path == STANDARD_INPUT else stack.enter_context(path.open("rb"))
    if path != STANDARD_INPUT and path.is_file() and zipfile.is_zipfile(path):
        raise ValueError(
            f"{path} is a workbook or another zip file, not text. Name a workbook .xlsx."
        )
    file = io.TextIOWrapper(through_compression(raw, path, "rb"), source.encoding, newline="")
    stack.callback(file.detach)
    head = [line.lstrip("\ufeff") for line in itertools.islice(file, HEAD_ROWS)]
    rows = []
    for at, delimiter in itertools.product(range(len(head)), DELIMITERS):
        with contextlib.suppress(csv.Error):  # By a wrong delimiter, a wide row is one long cell.
            rows.append(((at, delimiter), next(csv.reader(head[at:], delimiter=delimiter))))
    (at, delimiter), headers = _header_among(rows, wanted, path)
    body = _csv_rows(itertools.chain(head[at:], file), delimiter, at, path)
    batches = (
        Batch(list(headers), list(_by_column(some, len(headers))))
        for some in _pieces(body, len(headers))
    )
    first, decimal = next(batches), source.decimal
    if decimal is None and (delimiter == ";" or len(headers) == 1):
        marks = numerals.shown_marks(
            cell for column in first.columns for cell in column[:HEAD_ROWS]
        )
        decimal = (
            numerals.USUALLY_COMMA if "," in marks or (not marks and delimiter == ";") else None
        )
    return Table(first.names, decimal, stray_rows.refused(itertools.chain([first], batches), path))


def _csv_rows(
    lines: Iterable[str], delimiter: str, skipped: int, path: Path
) -> Iterator[list[str]]:
    """The rows under a header, but for blank ones."""
    reader, line = csv.reader(lines, delimiter=delimiter, strict=True), skipped + 1
    try:
        width, line = len(next(reader)), skipped + reader.line_num + 1
        for row in reader:
            if len(row) > width == 1 and delimiter == "," and numerals.is_number(",".join(row)):
                row = [",".join(row)]  # With one column, a spreadsheet doesn't quote 0,5.
            if skipped + reader.line_num > line + 2 and _has_swallowed_rows(row, delimiter):
                raise csv.Error("the cell holds whole rows")
            if "".join(row).strip() or len(row) == width == 1:
                if len(row) < width or "".join(row[width:]).strip():
                    raise ValueError(
                        f"Line {line} of {path} has {len(row)} cells, but the header has {width}. "
                        f"Look for a missing cell, a stray {delimiter!r} or a stray quote."
                    )
                yield row[:width]
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        raise ValueError(
            f"Line {line} of {path} has a quote that isn't closed at the end of its cell, or a "
            f'cell that is too long ({error}). Close it, or write a quote within a cell as "".'
        ) from error


def _has_swallowed_rows(row: list[str], delimiter: str) -> bool:
    """Whether a stray quote ran on to another, which is valid CSV but loses the rows between."""
    return any(
        len(inner := cell.splitlines()[1:-1]) > 1
        and all(line.count(delimiter) == max(len(row) - 1, 1) for line in inner)
        for cell in row
    )


def _filled(cells: Sequence[object]) -> int:
    return sum(cell is not None and bool(str(cell).strip()) for cell in cells)


def _lacks(cells: Sequence[object], wanted: Sequence[str]) -> list[str]:
    has = set(map(same_name, names_of(cells)))
    return [name for name in wanted if same_name(name) not in has]


def _header_among(
    rows: Sequence[tuple[Place, Sequence[object]]], wanted: Sequence[str], path: Path
) -> tuple[Place, Sequence[object]]:
    """The first of some rows, each with its place, that has the wanted columns and is no title."""
    if not (rows := [(place, cells) for place, cells in rows if _filled(cells)]):
        raise ValueError(f"{path} is empty. It needs a header and rows.")
    if having := [(place, cells) for place, cells in rows if not _lacks(cells, wanted)]:
        fullest = max(_filled(cells) for _, cells in having)
        return next(row for row in having if _filled(row[1]) > min(1, fullest - 1))
    nearest = min(
        (cells for _, cells in rows), key=lambda cells: (len(_lacks(cells, wanted)), -len(cells))
    )
    raise ValueError(
        f"{path} lacks the columns {_lacks(nearest, wanted)}. It needs a header with them, but the "
        f"likeliest row has: {', '.join(names_of(nearest)[:MOST_SHOWN])}."
    )


def _batch_rows(width: int) -> int:
    return max(1, BATCH_CELLS // max(width, 8))


def _pieces(rows: Iterator[Row], width: int) -> Iterator[list[Row]]:
    """Lists of rows, of which only the first can be empty."""
    yield list(itertools.islice(rows, _batch_rows(width)))
    while some := list(itertools.islice(rows, _batch_rows(width))):
        yield some


def _by_column(rows: Sequence[Sequence[object]], width: int) -> np.ndarray:
    return np.array(rows, object).reshape(len(rows), width).T
