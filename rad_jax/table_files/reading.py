"""Read a file in batches, whatever surrounds its table."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from rad_jax.table_files import numbers

HEAD_LINES = 200
BATCH_BYTES = 1 << 22
_DELIMITERS = ",;\t|"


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
            names = [name or f"Unnamed: {place}" for place, name in enumerate(names)]
            merit = width > 1, -line, count, width
            candidates.append((merit, _Layout(delimiter, names, line)))
    if not candidates:
        raise ValueError(f"{path} is empty. It needs a header and rows.")
    layout = max(candidates, key=lambda pair: pair[0])[1]
    fractions = any(re.fullmatch(r"[-+]?\d+[.,]\d+", name) for name in layout.names)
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
    mark, last = decimal, None
    for batch in reader:
        table = pa.Table.from_arrays(batch.columns, layout.names)
        filled = pc.binary_join_element_wise(*table.columns, "")
        if len(table := table.filter(pc.not_equal(pc.utf8_trim_whitespace(filled), ""))):
            mark = mark or numbers.usual_mark(table, layout.delimiter)
            table = numbers.plain(table, mark, is_certain=decimal is not None)
            if last is None:
                _refuse_units(table, path)
            last = table[0][-1].as_py().strip(" :")
            yield table
    if re.fullmatch(r"(grand )?totals?|sum", last or "", re.IGNORECASE):
        raise ValueError(
            f"The last row of {path} starts {last!r}, like a row of totals. Remove it."
        )


def _refuse_units(table: pa.Table, path: Path) -> None:
    """Refuse a first row that has words in columns of numbers, and no numbers."""
    head = table.slice(0, HEAD_LINES).columns
    are_numbers = [pc.match_substring_regex(column, numbers.PLAIN).to_pylist() for column in head]
    firsts = [column[0].as_py() for column in head]
    words = [w for w, its in zip(firsts, are_numbers, strict=True) if w and sum(its) > len(its) / 2]
    if len(words) > 1 and not any(its[0] for its in are_numbers):
        raise ValueError(
            f"The row under the header of {path} has {words[0]!r} among numbers, like a row of "
            "units or a second header. Remove it."
        )
