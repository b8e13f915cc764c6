import csv
import io

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import rad_jax as rad
from rad_jax import table_files
from rad_jax.cli import app
from tests.reference import ledger

FRAME, LABELS, _ = ledger(rows=300)
TEXT = FRAME.assign(y=LABELS).to_csv(index=False, lineterminator="\n")
SEMICOLONS = FRAME.assign(y=LABELS).to_csv(index=False, sep=";", decimal=",", lineterminator="\n")


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("rad_jax.caching.enable_compilation_cache", lambda: None)
    (tmp_path / "t.csv").write_text(TEXT)


@pytest.fixture(scope="module")
def detector():
    return rad.Detector().fit(FRAME, LABELS)


def run(line):
    return CliRunner().invoke(app, line, catch_exceptions=False)


def scores_of(line):
    result = run(line)
    assert result.exit_code == 0, result.output
    return pd.read_csv(io.StringIO(result.stdout)).anomaly_score


@pytest.mark.parametrize(
    "text",
    [
        TEXT,
        SEMICOLONS,
        "\ufeff" + TEXT.replace("\n", "\r\n"),
        "\nSales, 2024\n\n" + TEXT.replace("\n", "\n\n,,,,,,,,\n  \n", 3),
        "Sales;;;;;;;;\n;;;;;;;;\n" + SEMICOLONS,
        TEXT.replace(",", "\t"),
        TEXT.replace("\n", ",,\n"),
    ],
    ids=[
        "clean",
        "semicolons",
        "Windows",
        "title and blank rows",
        "padded title",
        "tabs",
        "trailing commas",
    ],
)
def test_a_csv_as_people_save_it_gives_pythons_result(text, detector, tmp_path):
    (tmp_path / "t.csv").write_bytes(text.encode())
    assert "Cross-validated AUROC" in run("fit t.csv --label y --model m").stdout
    np.testing.assert_allclose(
        scores_of("score m t.csv"), detector.decision_function(FRAME), atol=1e-5
    )


def test_parquet_and_many_batches_keep_the_rows_in_order(detector, monkeypatch):
    FRAME.assign(y=pd.Series(LABELS).map({"anomaly": 1, "normal": 0})).to_parquet("t.parquet")
    monkeypatch.setattr(table_files.reading, "BATCH_BYTES", 1500)
    run("fit t.parquet --label y --anomaly 1 --normal 0 --alert-budget 0.2 --model m")
    expected = detector.decision_function(FRAME)
    np.testing.assert_allclose(scores_of("score m t.csv"), expected, atol=1e-3)
    assert "of 300 rows" in run("score m t.parquet -o out.parquet").stderr
    out = pd.read_parquet("out.parquet")
    pd.testing.assert_frame_equal(out[FRAME.columns], FRAME)
    np.testing.assert_allclose(out.anomaly_score, expected, atol=1e-3)
    assert out.alert.mean() == pytest.approx(0.2, abs=0.07)


@pytest.mark.parametrize(
    ("text", "decimal"),
    [
        ('x,y\n"1,234.5",a\n"2,000",b\n', None),
        ("x;y\n1.234,5;a\n2.000;b\n", None),
        ("x;y\n1\xa0234,5;a\n2 000;b\n", None),
        ("x;y\n1234.5;a\n2000;b\n", None),
        ("x\ty\n1234,5\ta\n2.000\tb\n", ","),
    ],
)
def test_thousands_separators(text, decimal, tmp_path):
    (tmp_path / "t.csv").write_bytes(text.encode())
    *_, batch = table_files.batches(tmp_path / "t.csv", decimal, "utf-8")
    assert batch["x"].to_pylist() == ["1234.5", "2000"]


def test_formulas_stay_text(detector):
    rad.save(detector, "m")
    notes = ["=1+1", "@SUM(A1)", "+A1", "-2+3", "\t=1", "-5.5", "a=b"]
    FRAME[:7].assign(note=notes, **{"=cmd": "NA"}).to_csv("t.csv", index=False)
    rows = list(csv.DictReader(io.StringIO(run("score m t.csv").stdout)))
    assert [row["note"] for row in rows] == [f"'{note}" for note in notes[:5]] + notes[5:]
    assert rows[0]["'=cmd"] == "NA"


FIT = "fit t.csv --label y --model new"


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        (TEXT, "fit none.csv --label y --model new", "none.csv: No such file"),
        (TEXT, "fit t.csv --label Y --model new", "Unknown column 'Y'. Choose from: id, amount"),
        (TEXT, "fit t.csv --label member --model new", "paste it: --anomaly"),
        (TEXT, "fit t.csv --label y --model t.csv", "t.csv is an input"),
        (TEXT, f"{FIT} --false-alarm-rate 0.001", "--false-alarm-rate=0.001 needs at least 999"),
        (TEXT, "score t.csv t.csv", "isn't a whole rad_jax model file"),
        ("", FIT, "is empty"),
        (TEXT.partition("\n")[2], FIT, "needs a header"),
        (TEXT + "1,2\n", FIT, "Row #302: Expected 9 columns, got 2"),
        ("x;y\n1.234;anomaly\n1,5;\n", FIT, "'1.234', in which the '.' could mark thousands"),
        ('x,y\n"1,234",anomaly\n5,\n', FIT, "'1,234', in which the ',' could mark"),
        (TEXT + "Total,99,,,,,,,\n", FIT, "like a row of totals"),
        (TEXT.replace("\n", "\n,EUR,,,years,,,,\n", 1), FIT, "like a row of units"),
        ("x,y\ncaf\xe9,anomaly\n", FIT, "or give --encoding"),
        (TEXT + "1,inf,web,,,,,,\n", "score m t.csv -o new", "Data row 301 has infinity"),
        (TEXT.replace("amount", "sum"), "score m t.csv -o new", "lacks the columns ['amount']"),
    ],
    ids=lambda value: value[:20],
)
def test_errors_are_one_line_and_write_nothing(text, line, message, detector, tmp_path):
    (tmp_path / "t.csv").write_bytes(text.encode("cp1252"))
    rad.save(detector, "m")
    result = run(line)
    assert (result.exit_code, result.stderr.count("\n")) == (1, 1)
    assert message in result.stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["m", "t.csv"]
