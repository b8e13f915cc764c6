"""Scoring a file gives back every row, and every cell and header, as it was."""

import csv
import datetime as dt
import gzip
import zipfile
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import rad_jax as rad
from rad_jax.cli import commands, table_files
from tests.reference import partly_labeled, table

TEXTS = [
    *("192.168.100.200", "1,2", "007", "1.10", "1e5", "685 672 559", "-5,5", "-", "NA", "null", ""),
    *(" padded ", 'say "hi"', '"', "a;b", "two\nlines", "tab\there", "Łódź 東京", "TRUE", "Total"),
    *("01/02/2024", "12345678901234567890", "'quoted", "\xa0"),
]
VALUES = [
    None,
    7,
    0.1,
    -2.5e-9,
    True,
    dt.datetime(2024, 2, 1, 9, 30),
    dt.time(8, 15),
    "=1+1",
    *filter(None, TEXTS),
]
HEADERS = ["note", "x", "note", "", "2024", " odd, one "]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    x, truth = table(features=1)
    path = tmp_path_factory.mktemp("model") / "m"
    rad.save(rad.Detector(rad.shallow("square")).fit({"x": x[:, 0]}, partly_labeled(truth)), path)
    return path


@pytest.fixture(autouse=True)
def _small_batches(monkeypatch):
    monkeypatch.setattr(table_files.reading, "BATCH_CELLS", 56)


def score(model, given, output, **options):
    return commands.score(model, table_files.Source(given, **options), output)


def rows_of(rng, cells):
    rows = [[cells[at] for at in rng.integers(len(cells), size=6)] for _ in range(rng.integers(30))]
    x = np.round(rng.normal(size=len(rows)), 2)
    return [[row[0], value, *row[2:]] for row, value in zip(rows, x.tolist(), strict=True)], x


@pytest.mark.parametrize("seed", range(12))
def test_a_csv_file(seed, model, tmp_path):
    rng = np.random.default_rng(seed)
    (rows, x), delimiter = rows_of(rng, [*TEXTS, "a\r\nb", "a\rb"]), ",;\t|"[seed % 4]
    for row in rows:
        row[1] = str(row[1]).replace(".", "," if delimiter == ";" else ".")
    encoding = ["utf-8", "utf-8-sig", "utf-16"][seed % 3]
    with gzip.open(tmp_path / "in.csv.gz", "wt", encoding=encoding, newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows([HEADERS, *rows])
    score(
        model, tmp_path / "in.csv.gz", tmp_path / "out.csv", encoding=encoding.removesuffix("-sig")
    )
    with (tmp_path / "out.csv").open(encoding="utf-8", newline="") as file:
        found = list(csv.reader(file))
    assert [row[:6] for row in found] == [HEADERS, *rows]
    expected = rad.load(model).decision_function({"x": x})
    np.testing.assert_allclose([float(row[6]) for row in found[1:]], expected, atol=1e-5)


@pytest.mark.parametrize("seed", range(6))
def test_a_workbook(seed, model, tmp_path):
    rows, x = rows_of(np.random.default_rng(seed), VALUES)
    headers = [*HEADERS[:3], None, 2024, HEADERS[5]]
    book = openpyxl.Workbook()
    book.active.append(["About this file"])
    sheet = book.create_sheet("Data")
    for row in [["A title"], [], headers, *rows]:
        sheet.append(row)
    for (cell,) in sheet["B4:B40"]:
        cell.number_format = "0.0%"
    book.save(tmp_path / "in.xlsx")
    score(model, tmp_path / "in.xlsx", tmp_path / "out.xlsx")
    found = list(openpyxl.load_workbook(tmp_path / "out.xlsx").active.rows)
    assert [[cell.value for cell in row[:6]] for row in found] == [headers, *rows]
    assert all(row[1].number_format == "0.0%" for row in found[1:])
    assert not any(cell.data_type == "f" for row in found for cell in row)
    expected = rad.load(model).decision_function({"x": x})
    np.testing.assert_allclose([row[6].value for row in found[1:]], expected, atol=1e-5)


@pytest.mark.parametrize("seed", range(4))
def test_a_parquet_file(seed, model, tmp_path):
    rng = np.random.default_rng(seed)
    count = 9 * seed

    def some(values, kind):
        return pa.array(
            [[None, *values][at] for at in rng.integers(len(values) + 1, size=count)], kind
        )

    given = pa.table(
        {
            "x": rng.normal(size=count).astype(np.float32),
            "big": some([2**62 + 1, -3], pa.int64()),
            "text": some([*TEXTS, "=1+1"], pa.string()),
            "money": some([Decimal("1.10")], pa.decimal128(9, 2)),
            "when": some([1_700_000_000_123_456_789], pa.timestamp("ns", "UTC")),
            "list": some([[1, 2], []], pa.list_(pa.int8())),
            "bytes": some([b"\xff\x00"], pa.binary()),
        }
    )
    pq.write_table(given, tmp_path / "in.parquet", row_group_size=5)
    score(model, tmp_path / "in.parquet", tmp_path / "out.parquet")
    assert (
        pq.read_table(tmp_path / "out.parquet")
        .select(range(7))
        .equals(pq.read_table(tmp_path / "in.parquet"))
    )
    for name in ("out.csv", "out.xlsx"):
        assert f"of {count} rows" in score(model, tmp_path / "in.parquet", tmp_path / name)
    for found in (
        pd.read_csv(tmp_path / "out.csv", dtype=str),
        pd.read_excel(tmp_path / "out.xlsx", dtype=str),
    ):
        assert found.big.dropna().tolist() == [str(n) for n in given["big"].drop_null().to_pylist()]


def test_a_formula_gives_its_saved_value_and_a_short_stated_size_loses_no_row(model, tmp_path):
    book = openpyxl.Workbook()
    for row in (["x"], [1], ["=A2*2"], [3]):
        book.active.append(row)
    book.save(tmp_path / "plain.xlsx")
    with (
        zipfile.ZipFile(tmp_path / "plain.xlsx") as old,
        zipfile.ZipFile(tmp_path / "in.xlsx", "w") as new,
    ):
        for name in old.namelist():
            text = old.read(name).replace(b"A1:A4", b"A1:A2")
            new.writestr(name, text.replace(b"<v />", b"<v>2</v>").replace(b"<v></v>", b"<v>2</v>"))
    score(model, tmp_path / "in.xlsx", tmp_path / "out.csv")
    assert pd.read_csv(tmp_path / "out.csv").x.tolist() == [1, 2, 3]


def test_misnamed_damaged_and_doubtful_files_are_named(model, tmp_path):
    with pd.ExcelWriter(tmp_path / "two.xlsx") as book:
        for name, count in (("May", 1), ("June", 2)):
            pd.DataFrame({"x": range(count)}).to_excel(book, sheet_name=name)
    assert "of 2 rows" in score(model, tmp_path / "two.xlsx", tmp_path / "out.csv", sheet="june")
    (tmp_path / "book.csv").write_bytes((tmp_path / "two.xlsx").read_bytes())
    (tmp_path / "cut.csv.gz").write_bytes(gzip.compress(b"x\n" + b"0\n" * 99)[:-9])
    for name in ("text.xlsx", "text.parquet", "text.csv.gz"):
        (tmp_path / name).write_text("x\n1\n")
    messages = {"two.xlsx": "Give --sheet", "book.csv": "is a workbook"}
    for name in [*messages, "cut.csv.gz", "text.xlsx", "text.parquet", "text.csv.gz"]:
        with pytest.raises(
            ValueError, match=messages.get(name, f"{name}: it is damaged, or misnamed")
        ):
            score(model, tmp_path / name, tmp_path / "new.xlsx")
    assert not (tmp_path / "new.xlsx").exists()


def test_a_row_may_be_longer_than_any_cell(model, tmp_path):
    wide = pd.DataFrame(np.full((2, 9000), 1 / 3)).assign(x=1)
    wide.to_csv(tmp_path / "in.csv", index=False)
    score(model, tmp_path / "in.csv", tmp_path / "out.csv")
    assert pd.read_csv(tmp_path / "out.csv").iloc[:, :-3].shape == wide.shape
