import csv
import io
import re

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import rad_jax as rad
from rad_jax.cli import app, table_files
from rad_jax.io import numerals
from tests.reference import ledger, table

FRAME, LABELS, TRUTH = ledger(rows=300)
TEXT = FRAME.assign(y=LABELS).to_csv(index=False, lineterminator="\n")
SEMICOLONS = FRAME.assign(y=LABELS).to_csv(index=False, sep=";", decimal=",", lineterminator="\n")


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("rad_jax.runtime.caching.enable_compilation_cache", lambda: None)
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
        "y\n" + TEXT.replace("y\n", " Y\n", 1),
    ],
    ids=[
        "clean",
        "semicolons",
        "Windows",
        "title and blank rows",
        "padded title",
        "tabs",
        "trailing commas",
        "a title like the label, which is in capitals",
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
    monkeypatch.setattr(table_files.reading, "BATCH_CELLS", 500)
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
    with table_files.read(table_files.Source(tmp_path / "t.csv", decimal), ["x"]) as table:
        assert numerals.parse(next(table.batches).cells(0), table.decimal) == [1234.5, 2000]


def test_formulas_stay_text(detector):
    rad.save(detector, "m")
    notes = ["=1+1", "@SUM(A1)", "+A1", "-2+3", "\t=1", "-5.5", "a=b"]
    FRAME[:7].assign(memo=notes, **{"=cmd": "NA"}).to_csv("t.csv", index=False)
    rows = list(csv.DictReader(io.StringIO(run("score m t.csv").stdout)))
    assert [row["memo"] for row in rows] == [f"'{note}" for note in notes[:5]] + notes[5:]
    assert rows[0]["'=cmd"] == "NA"


FIT = "fit t.csv --label y --model new"


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        (TEXT, "fit none.csv --label y --model new", "none.csv: No such file"),
        (TEXT, "fit t.csv --label z --model new", "the likeliest row has: id, amount"),
        (TEXT, f"{FIT} --ignore z", "Unknown column 'z'. Choose from: id, amount"),
        (TEXT.replace(",fax,", ',"fax,', 1), FIT, "has a quote that isn't closed"),
        (TEXT + '1,2,web,,,,,,"a\n' + "1,2,web,,,,,,\n" * 3, "score m t.csv -o new", "Line 302 of"),
        ('x,y,z\n1,,"a\n2,,\n3,,\n4,,5"\n', FIT, "Line 2 of t.csv has a quote that isn't closed"),
        (TEXT.replace("note", "amount"), FIT, "Two columns are named 'amount'"),
        (
            TEXT.replace("note", "alert").replace("y\n", "note\n", 1),
            "score m t.csv -o new",
            "already has",
        ),
        (TEXT, "score m t.csv -o new.xls", "Use .xlsx"),
        (TEXT, "fit t.csv --label member --model new", "paste it: --anomaly"),
        (TEXT, "fit t.csv --label y --model t.csv", "t.csv is an input"),
        (TEXT, f"{FIT} --false-alarm-rate 0.001", "--false-alarm-rate=0.001 needs at least 999"),
        (TEXT, "score t.csv t.csv", "Name the model first"),
        ("", FIT, "is empty"),
        (TEXT.partition("\n")[2], FIT, "needs a header"),
        (TEXT + "1,2\n", FIT, "Line 302 of t.csv has 2 cells, but the header has 9"),
        ("x;y\n1.234;anomaly\n1,5;\n", FIT, "'1.234', in which the '.' could mark thousands"),
        ('x,y\n"1,234",anomaly\n5,\n', FIT, "'1,234', in which the ',' could mark"),
        (TEXT + "Total,99,,,,,,,\n", FIT, "holds totals"),
        ("k,x,y\na,1,\nb,2,\nc,4,anomaly\nSum:,7,\n", FIT, "holds totals"),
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


def test_a_real_row_may_start_with_sum_and_headers_may_be_numbers(tmp_path):
    x, truth = table(rows=60, features=2)
    frame = pd.DataFrame({"op": ["max", "sum"] * 30, "0.5": x[:, 0], "2024": x[:, 1]})
    frame.assign(y=np.where(truth, "anomaly", "")).to_csv("t.csv", index=False)
    assert "Saved m" in run("fit t.csv --label y --model m").stdout
    np.testing.assert_allclose(
        scores_of("score m t.csv"), rad.load("m").decision_function(frame), atol=1e-5
    )


def test_one_column_with_decimal_commas_and_a_missing_cell(tmp_path):
    x, truth = table(rows=60, features=1)
    rad.save(detector := rad.Detector().fit({"x": x[:, 0]}, np.where(truth, "anomaly", "")), "m")
    (tmp_path / "t.csv").write_text('x\n0,5\n""\n\n2,25\n')
    expected = detector.decision_function({"x": [0.5, np.nan, 2.25]})
    np.testing.assert_allclose(scores_of("score m t.csv"), expected, atol=1e-5)


def test_standard_input_and_output_are_utf8_whatever_the_terminal(detector, tmp_path):
    rad.save(detector, "m")
    given = FRAME[:3].assign(city="Łódź 東京").to_csv(index=False).encode()
    printed = CliRunner(charset="ascii").invoke(app, "score m -", input=given).stdout_bytes
    CliRunner().invoke(app, "score m - -o out.csv", input=given)
    assert printed == (tmp_path / "out.csv").read_bytes()
    assert "Łódź 東京".encode() in printed


def test_the_hint_keeps_every_attack_an_anomaly():
    kinds = np.repeat(["normal", "flood", "port sweep", "probe"], [100, 150, 30, 20])
    FRAME.assign(y=kinds).to_csv("t.csv", index=False)
    hint = run(FIT).stderr.partition("paste it: ")[2].strip()
    assert hint == "--anomaly flood --anomaly 'port sweep' --anomaly probe"
    assert "200 checked anomalous" in run(f"{FIT} {hint}").stdout


@pytest.mark.filterwarnings("default::rad_jax.DriftWarning")
def test_drift_is_judged_on_the_whole_file(detector, monkeypatch):
    rad.save(detector, "m")
    monkeypatch.setattr(table_files.reading, "BATCH_CELLS", 500)
    FRAME.assign(age=FRAME.age.where(FRAME.id > 40), channel="app").to_csv("t.csv", index=False)
    assert run("score m t.csv -o out.csv").stderr.splitlines()[:-1] == [
        "Warning: Drift from the training table: Column 'channel' has values unseen or rare in "
        "training in 100% of rows."
    ]


def test_columns_can_be_ignored_grouped_and_called_categories():
    FRAME.assign(y=LABELS, shop=FRAME.id % 30).to_csv("t.csv", index=False)
    run("fit t.csv --label y --ignore NOTE --category age --group shop --model m")
    expected = rad.Detector(ignore="note", categories="age").fit(FRAME, LABELS, FRAME.id % 30)
    np.testing.assert_allclose(rad.load("m").held_out_scores_, expected.held_out_scores_, atol=1e-5)


@pytest.mark.parametrize("name", ["next.csv", "next.xlsx"])
def test_a_round_of_review(name, detector):
    assert (
        "Wrote 20 rows"
        in run(f"fit t.csv --label y --model m --suggest {name} --suggest-count 20").stdout
    )
    read, write = (pd.read_csv, "to_csv") if ".csv" in name else (pd.read_excel, "to_excel")
    sheet, rows = read(name), detector.suggest_labels(20)
    assert sheet.id.tolist() == rows.tolist()
    assert "has no labels" in run(f"{FIT} --checked {name}").stderr
    getattr(sheet.assign(y="not sure"), write)(name, index=False)
    assert re.search(f"In {name}: .*--unlabeled 'not sure'", run(f"{FIT} --checked {name}").stderr)
    sheet["y"] = np.where(TRUTH[rows], "Anomaly", "normal")
    getattr(sheet[::-1].assign(when="restyled"), write)(name, index=False)

    labels = LABELS.copy()
    labels[rows] = sheet.y
    changes = rad.Detector().fit(FRAME, labels).alert_changes(detector, FRAME)
    assert str(changes) in run(f"fit t.csv --label y --checked {name} --compare m --model m").stdout
    assert rad.load("m").summary().unlabeled == detector.summary().unlabeled - 20

    assert "may hold someone's labels" in run(f"{FIT} --suggest {name}").stderr
    FRAME.assign(y=LABELS)[::-1].to_csv("t.csv", index=False)
    assert "isn't that row of the table" in run(f"{FIT} --checked {name}").stderr


def test_guarded_cells_and_a_frames_index_dont_get_in_the_way():
    x, truth = table(rows=80, features=1)
    frame = pd.DataFrame({"x": x[:, 0], "phone": "+44 20 7946", "user": "@me"}, np.arange(80) % 7)
    frame.assign(y=np.where(truth, "anomaly", "")).to_parquet("t.parquet")
    run("fit t.parquet --label y --model m --suggest next.csv --strategy random")
    assert rad.load("m").feature_names_in_.tolist() == ["x", "phone", "user"]
    pd.read_csv("next.csv").assign(y="normal").to_csv("next.csv", index=False)
    assert "Read 50 labels" in run("fit t.parquet --label y --model m --checked next.csv").stdout
    assert run("score m t.parquet").stdout.splitlines()[1].endswith((",true", ",false"))
