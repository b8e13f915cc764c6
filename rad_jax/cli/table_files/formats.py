"""What a file's name says of its format."""

import enum
from pathlib import Path
from typing import IO

from fsspec.compression import compr

_COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".xz": "xz"}


class Format(enum.Enum):
    """A way to hold a table."""

    CSV = enum.auto()
    WORKBOOK = enum.auto()
    PARQUET = enum.auto()


def format_of(path: Path) -> Format:
    """Any name that isn't a workbook's or a Parquet file's is a CSV file's."""
    suffix = path.suffix.lower()
    if suffix in (".xls", ".xlsb", ".ods", ".numbers", ".zip"):
        raise ValueError(
            f"{suffix} files such as {path} aren't supported. Use .xlsx, .csv or .csv.gz."
        )
    if suffix in (".xlsx", ".xlsm"):
        return Format.WORKBOOK
    return Format.PARQUET if suffix in (".parquet", ".pq") else Format.CSV


def through_compression(file: IO[bytes], path: Path, mode: str) -> IO[bytes]:
    """The open file, behind the compression that its name asks for, if any."""
    return compr[_COMPRESSIONS.get(path.suffix.lower())](file, mode=mode)
