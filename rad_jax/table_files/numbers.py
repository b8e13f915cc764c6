"""Numbers as spreadsheets write them, with decimal commas and thousands separators."""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

PLAIN = r"^\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*$"
_GAPS = "' \xa0\u202f"


def _matches(column: Any, pattern: str) -> Any:
    return pc.match_substring_regex(column, rf"^\s*[-+]?({pattern})\s*$")


def _has(column: Any, pattern: str) -> bool:
    return bool(pc.any(_matches(column, pattern)).as_py())


def usual_mark(table: pa.Table, delimiter: str) -> str:
    """The decimal mark: a comma with semicolons, unless only dots are seen to be one."""
    points, commas = r"0\.\d+|\d+\.(\d\d?|\d{4,})", rf"[\d.{_GAPS}]+,\d+"
    has_points, has_commas = (any(_has(c, p) for c in table.columns) for p in (points, commas))
    return "," if delimiter == ";" and (has_commas or not has_points) else "."


def plain(table: pa.Table, mark: str, is_certain: bool) -> pa.Table:
    """The table with its columns of numbers written as 1234.5."""
    other = "," if mark == "." else "."
    number = rf"(\d+|[1-9]\d{{0,2}}([{other}{_GAPS}]\d{{3}})+)([{mark}]\d+)?([eE][-+]?\d+)?"
    columns = []
    for name, column in zip(table.column_names, table.columns, strict=True):
        is_dressed = pc.any(pc.match_substring_regex(column, f"[,{other}{_GAPS}]")).as_py()
        if is_dressed and pc.all(_matches(column, rf"{number}|\D*")).as_py():
            doubtful = _matches(column, rf"\d+[{other}]\d{{3}}")
            is_settled = is_certain or _has(column, rf".*[{other}].*[.,].*")
            if pc.any(doubtful).as_py() and not is_settled:
                raise ValueError(
                    f"Column {name!r} has {column.filter(doubtful)[0].as_py()!r}, in which the "
                    f"'{other}' could mark thousands or decimals. Give --decimal . or --decimal ,"
                )
            bare = pc.replace_substring_regex(column, f"[{other}{_GAPS}]", "")
            bare = pc.replace_substring(bare, ",", ".")
            column = pc.if_else(_matches(column, number), bare, column)
        columns.append(column)
    return pa.Table.from_arrays(columns, table.column_names)
