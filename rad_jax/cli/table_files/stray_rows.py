"""Refuse a row of units under a table's header, or of totals at its foot, as neither is a case."""

import math
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from rad_jax.cli.table_files.batch import Batch
from rad_jax.io import numerals

HEAD_ROWS = 50
_MISSING = {"-", "?", "missing", "n/a", "na", "nan", "none", "null", "unknown"}
_TOTAL = re.compile(r"((grand|sub) ?)?totals?|sum(me)?|gesamt", re.IGNORECASE)


def refused(batches: Iterable[Batch], path: Path) -> Iterator[Batch]:
    """The same batches, with an error if the first or the last row is no data."""
    recent: list[Batch] = []
    is_whole = True
    for batch in batches:
        if not recent and len(batch):
            _refuse_units(batch, path)
        is_whole, recent = len(recent) < 2, [*recent[-1:], batch]
        yield batch
    _refuse_totals(recent, is_whole, path)


def _texts(cells: Iterable[object]) -> list[str]:
    return ["" if cell is None else str(cell).strip() for cell in cells]


def _refuse_units(batch: Batch, path: Path) -> None:
    """A row of units has words over two or more columns of numbers, and no number."""
    words = []
    for first, *rest in (_texts(column[:HEAD_ROWS]) for column in batch.columns):
        if numerals.is_number(first):
            return
        if first and rest and all(map(numerals.is_number, filter(None, rest))) and any(rest):
            words.append(first)
    if len(words) > 1 and not all(word.lower() in _MISSING for word in words):
        raise ValueError(
            f"The row under the header of {path} has {words[0]!r} among numbers, like a row of "
            "units or a second header. Remove it."
        )


def _refuse_totals(recent: list[Batch], is_whole: bool, path: Path) -> None:
    """A row of totals starts with such a word, and sums a column or leaves most of them blank."""
    last = _texts(column[-1] for column in recent[-1].columns if len(column))
    word = next(filter(None, last), "").strip(" :")
    if not _TOTAL.fullmatch(word):
        return
    columns = [_texts(column) for column in Batch.joined(recent).columns]
    gaps = sum(not texts[-1] and all(texts[:-1]) for texts in columns if len(texts) > 3)
    if 2 * gaps > len(columns) or any(_ends_in_total(texts, is_whole) for texts in columns):
        raise ValueError(f"The last row of {path} starts {word!r}, and holds totals. Remove it.")


def _ends_in_total(texts: list[str], is_whole: bool) -> bool:
    is_formula = texts[-1].upper().startswith("=SUM(")
    return is_formula or any(_sums(texts, mark, is_whole) for mark in ".,")


def _sums(texts: list[str], decimal: str, is_whole: bool) -> bool:
    """Whether the last is the others' sum or, where they are only the latest, dwarfs them."""
    *values, total = numerals.parse(texts, decimal)
    terms = [value for value in values if value]
    if not total or len(terms) < 3:
        return False
    if is_whole:
        return math.isclose(total, math.fsum(terms), rel_tol=1e-3)
    return abs(total) > 10 * max(map(abs, terms))
