"""Some rows of a file, held by column."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa

Column: TypeAlias = "np.ndarray | pa.ChunkedArray"


@dataclass(frozen=True)
class Batch:
    """Rows whose cells and headers are as the file has them.

    Attributes:
        headers: They may be blank or repeated.
        columns: Arrays of text from a CSV file or of values from a workbook, or Parquet's own.
        formats: A workbook's number format for each cell, by the place of its column.
        metadata: A Parquet file's own, in which pandas keeps its types and its index.
    """

    headers: list[object]
    columns: list[Column]
    formats: Mapping[int, np.ndarray] = field(default_factory=dict)
    metadata: Mapping[bytes, bytes] | None = None

    @classmethod
    def joined(cls, batches: Sequence[Self]) -> Self:
        """One file's batches as one."""
        first = batches[0]
        columns = [
            np.concatenate(parts)
            if isinstance(parts[0], np.ndarray)
            else pa.chunked_array([chunk for part in parts for chunk in part.chunks], parts[0].type)
            for parts in zip(*(batch.columns for batch in batches), strict=True)
        ]
        formats = {
            at: np.concatenate([batch.formats[at] for batch in batches]) for at in first.formats
        }
        return replace(first, columns=columns, formats=formats)

    def __len__(self) -> int:
        return len(self.columns[0])

    @property
    def names(self) -> list[str]:
        """What the columns are called in options, messages and models."""
        return names_of(self.headers)

    @property
    def index_names(self) -> list[str]:
        """The columns in which pandas keeps a frame's index, which are no part of its data."""
        of_pandas = json.loads((self.metadata or {}).get(b"pandas", "{}"))
        return [name for name in of_pandas.get("index_columns", []) if isinstance(name, str)]

    def frame(self, names: Sequence[str]) -> pd.DataFrame:
        """These columns, for a Detector to read."""
        own, found = self.names, {}
        places = {name: place for place, name in enumerate(own)}
        for name in dict.fromkeys(names):
            if len(places) < len(own) and own.count(name) > 1:
                raise ValueError(f"Two columns are named {name!r}. Rename one.")
            column = self.columns[places[name]]
            is_plain = isinstance(column, np.ndarray)
            found[name] = (
                pd.Series(column, dtype=object)
                if is_plain
                else pa.table({"": column}).to_pandas()[""]
            )
        return pd.DataFrame(found, copy=False)

    def cells(self, place: int) -> list[object]:
        """One column as Python's values. A float32 has the digits that it would be printed with."""
        column = self.columns[place]
        column = (
            pa.array(column)
            if isinstance(column, np.ndarray) and column.dtype != object
            else column
        )
        if isinstance(column, np.ndarray):
            return column.tolist()
        if column.type == pa.float32():
            column = column.cast(pa.string()).cast(pa.float64())
        return column.to_pylist()

    def take(self, rows: np.ndarray) -> Self:
        """The rows at these positions."""
        formats = {place: column[rows] for place, column in self.formats.items()}
        return replace(
            self, columns=[column.take(rows) for column in self.columns], formats=formats
        )

    def adding(self, columns: Mapping[str, np.ndarray]) -> Self:
        """With more columns at the right, whose names must be new."""
        if taken := [name for name in self.names if name in columns]:
            raise ValueError(f"The table already has a column {taken[0]!r}. Rename it.")
        return replace(
            self, headers=[*self.headers, *columns], columns=[*self.columns, *columns.values()]
        )


def names_of(headers: Sequence[object]) -> list[str]:
    """Headers without the spaces around them. A blank one is named for its place, as in pandas."""
    texts = ("" if header is None else str(header).strip() for header in headers)
    return [text or f"Unnamed: {place}" for place, text in enumerate(texts)]


def same_name(name: str) -> str:
    """What is left of a name when letter case and the kind of space don't count."""
    return " ".join(name.casefold().split())


def find_name(wanted: str, names: Sequence[str], kind: str = "column") -> str:
    """The name that a user means: that very name, or the only one like it."""
    alike = [name for name in names if same_name(name) == same_name(wanted)]
    if wanted not in names and len(alike) != 1:
        raise ValueError(f"Unknown {kind} {wanted!r}. Choose from: {', '.join(names)}.")
    return wanted if wanted in names else alike[0]
