"""CSV and Parquet files as batches of rows. A CSV's cells stay text, for `Detector` to read."""

import contextlib
import csv
import itertools
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from rad_jax import archives

HEAD_LINES = 200
BATCH_BYTES = 1 << 22
_DELIMITERS = ",;\t|"
_PLAIN_NUMBER = r"^\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*$"
_COMMA_NUMBER = r"^\s*[-+]?(\d+|[1-9]\d{0,2}(\.\d{3})+),\d+([eE][-+]?\d+)?\s*$"
_DOTTED_THOUSANDS = r"^\s*[-+]?[1-9]\d{0,2}(\.\d{3})+\s*$"


def is_parquet(path: Path) -> bool:
    """Whether the name says so."""
    return path.suffix.lower() in (".parquet", ".pq")


def batches(path: Path, decimal: str | None, encoding: str) -> Iterator[pa.Table]:
    """A file's rows, in order and in bounded memory. There is always one batch, if only empty."""
    try:
        if is_parquet(path):
            file = pyarrow.parquet.ParquetFile(path)
            rows = max(1, BATCH_BYTES // (4 * len(file.schema_arrow) + 1))
            yield file.schema_arrow.empty_table()
            yield from (pa.Table.from_batches([batch]) for batch in file.iter_batches(rows))
        else:
            yield from _csv_batches(path, decimal, encoding)
    except UnicodeError as error:
        raise ValueError(
            f"{path} isn't {encoding} text. Save it as UTF-8 CSV, or give --encoding."
        ) from error
    except (pa.ArrowInvalid, csv.Error) as error:
        hint = " Save it as UTF-8 CSV, or give --encoding." if "UTF8" in str(error) else ""
        raise ValueError(f"Can't read {path}. {error}.{hint}") from error


class _Layout(NamedTuple):
    delimiter: str
    names: list[str]
    lines: int
    """Those up to the end of the header."""


def _layout(path: Path, encoding: str) -> _Layout:
    """Find the delimiter, and the header below any title and blank rows."""
    with path.open(encoding=encoding, newline="") as file:
        head = [line.lstrip("\ufeff") for line in itertools.islice(file, HEAD_LINES)]
    candidates = []
    for delimiter in _DELIMITERS:
        reader = csv.reader(head, delimiter=delimiter)
        rows = [([cell.strip() for cell in row], reader.line_num) for row in reader]
        if rows := [(row, line) for row, line in rows if any(row)]:
            # Ties go to the wider rows, as a title is narrower than its table.
            count, width = max((n, w) for w, n in Counter(len(row) for row, _ in rows).items())
            named = (r for r in rows if len(r[0]) == width and 2 * sum(map(bool, r[0])) > width)
            names, line = next(named, rows[0])
            merit = width > 1, -line, count, width
            candidates.append((merit, _Layout(delimiter, names, line)))
    if not candidates:
        raise ValueError(f"{path} is empty. It needs a header and rows.")
    layout = max(candidates, key=lambda pair: pair[0])[1]
    numbers = pc.match_substring_regex(layout.names, f"{_PLAIN_NUMBER}|{_COMMA_NUMBER}").to_pylist()
    fractions = any(
        n and not name.isdecimal() for n, name in zip(numbers, layout.names, strict=True)
    )
    if fractions or layout.lines > HEAD_LINES // 10:
        raise ValueError(
            f"{path} needs a header with a name for each column, but line {layout.lines}, the "
            f"first full one, starts {', '.join(layout.names[:3])}."
        )
    return layout


def _csv_batches(path: Path, decimal: str | None, encoding: str) -> Iterator[pa.Table]:
    layout = _layout(path, encoding)
    places = [str(place) for place in range(len(layout.names))]
    reader = pyarrow.csv.open_csv(
        path,
        pyarrow.csv.ReadOptions(
            block_size=BATCH_BYTES,
            skip_rows=layout.lines,
            column_names=places,
            encoding=encoding,
            use_threads=False,  # So that errors have line numbers.
        ),
        pyarrow.csv.ParseOptions(
            delimiter=layout.delimiter,
            newlines_in_values=True,
            invalid_row_handler=lambda row: "error" if row.text.strip(" \t,;|") else "skip",
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(places, pa.string())),
    )
    yield reader.schema.empty_table().rename_columns(layout.names)
    for batch in reader:
        table = pa.Table.from_arrays(batch.columns, layout.names)
        filled = pc.binary_join_element_wise(*table.columns, "")
        table = table.filter(pc.not_equal(pc.utf8_trim_whitespace(filled), ""))
        if decimal == "," or (decimal is None and layout.delimiter == ";"):
            table = _with_decimal_points(table, is_certain=decimal == ",")
        yield table


def _with_decimal_points(table: pa.Table, is_certain: bool) -> pa.Table:
    columns = []
    for name, column in zip(table.column_names, table.columns, strict=True):
        has_comma = pc.match_substring_regex(column, _COMMA_NUMBER)
        has_dots = pc.match_substring_regex(column, _DOTTED_THOUSANDS)
        if is_certain:
            has_comma = pc.or_(has_comma, has_dots)
        elif pc.any(has_dots).as_py() and not _has_decimal_points(table):
            raise ValueError(
                f"Column {name!r} has {column.filter(has_dots)[0].as_py()!r}, in which the dot "
                "could mark thousands or decimals. Give --decimal , or --decimal ."
            )
        if pc.any(has_comma).as_py():
            plain = pc.replace_substring(pc.replace_substring(column, ".", ""), ",", ".")
            column = pc.if_else(has_comma, plain, column)
        columns.append(column)
    return pa.Table.from_arrays(columns, table.column_names)


def _has_decimal_points(table: pa.Table) -> bool:
    """Whether some dots can only be decimal points, and no comma is one."""

    def has(pattern: str) -> bool:
        return any(pc.any(pc.match_substring_regex(c, pattern)).as_py() for c in table.columns)

    return has(r"^\s*[-+]?(0\.\d+|\d+\.(\d\d?|\d{4,}))\s*$") and not has(_COMMA_NUMBER)


@contextlib.contextmanager
def writer(path: Path | None) -> Iterator[Callable[[pa.Table], None]]:
    """A function that adds rows to a file, which appears when it is whole; or to the screen."""
    with contextlib.ExitStack() as stack:
        target = path and stack.enter_context(archives.replacing(path))
        if path and is_parquet(path):
            opened: list[Any] = []

            def add_parquet(table: pa.Table) -> None:
                if not opened:
                    new = pyarrow.parquet.ParquetWriter(target, table.schema)
                    opened.append(stack.enter_context(new))
                opened[0].write_table(table)

            yield add_parquet
            return
        file = (
            stack.enter_context(target.open("w", -1, "utf-8", newline="")) if target else sys.stdout
        )
        lines, is_first = csv.writer(file), True

        def add_csv(table: pa.Table) -> None:
            nonlocal is_first
            if is_first:
                lines.writerow(_inert(pa.array(table.column_names)))
            is_first = False
            lines.writerows(zip(*map(_inert, table.columns), strict=True))

        yield add_csv


def _inert(column: Any) -> list[Any]:
    """The cells, with an apostrophe before any text that a spreadsheet would run as a formula."""
    if pa.types.is_nested(column.type) or pa.types.is_temporal(column.type):
        return column.to_pylist()
    text = column.cast(pa.string())
    risky = pc.match_substring_regex(text, r"^(\s*[-=+@]|[\t\r])")
    if pc.any(risky).as_py():
        risky = pc.and_not(risky, pc.match_substring_regex(text, _PLAIN_NUMBER))
        text = pc.if_else(risky, pc.binary_join_element_wise("'", text, ""), text)
    return text.to_numpy(zero_copy_only=False).tolist()
