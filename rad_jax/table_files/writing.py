"""Write batches of rows, to a file that appears whole or to the screen."""

import contextlib
import csv
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from rad_jax import locations
from rad_jax.table_files.numbers import PLAIN
from rad_jax.table_files.reading import is_parquet


@contextlib.contextmanager
def writer(path: Path | None) -> Iterator[Callable[[pa.Table], None]]:
    """A function that adds rows to a file, which appears when it is whole; or to the screen."""
    with contextlib.ExitStack() as stack:
        target = path and stack.enter_context(locations.replacing(path))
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
        risky = pc.and_not(risky, pc.match_substring_regex(text, PLAIN))
        text = pc.if_else(risky, pc.binary_join_element_wise("'", text, ""), text)
    return text.to_numpy(zero_copy_only=False).tolist()
