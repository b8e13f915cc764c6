import datetime as dt
from decimal import Decimal
from functools import partial
from unicodedata import normalize

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse

import rad_jax as rad
from rad_jax.detector.encoding.encoder import Encoder, as_table
from tests.reference import ledger, partly_labeled, table

FRAME, LABELS, TRUTH = ledger()


def encoded(train, test=None):
    return (
        Encoder.fit(as_table(train)).transform(as_table(train if test is None else test)).features
    )


def test_every_container_of_numbers_gives_the_same_features():
    x = np.random.default_rng(0).integers(2, size=(30, 3))
    same = [x.astype(kind) for kind in (np.uint8, np.int16, bool, float, str, object)]
    same += [x.tolist(), np.asfortranarray(x), pd.DataFrame(x), pd.DataFrame(x, dtype="Int64")]
    same += [pl.DataFrame(x), scipy.sparse.csr_array(x), [dict(enumerate(row)) for row in x]]
    for other in same:
        np.testing.assert_array_equal(encoded(other), encoded(x.astype(np.float32)))


def test_numbers_are_centred_on_the_median_and_missing_ones_are_flagged():
    x = np.array([[1.0, 7], [2, 7], [np.nan, 7], [6, 7]])
    spread = np.sqrt(np.var([-1, 0, 0, 4]) * 4 / 3)
    expected = [[-1 / spread, 0, 0], [0, 0, 0], [0, 0, 2], [4 / spread, 0, 0]]
    np.testing.assert_allclose(encoded(x), expected, atol=1e-6)
    typed = [[Decimal(1), 7], [" 2 ", 7], ["?", 7], [6, 7]]
    np.testing.assert_allclose(encoded(typed), expected, atol=1e-6)


def test_offsets_units_and_one_wild_cell_cost_no_precision():
    x = table()[0]
    np.testing.assert_allclose(encoded(x + 1.7e9), encoded(x), atol=1e-4)
    np.testing.assert_allclose(encoded(x * [1e-200, 1e200, 1, 1, 1]), encoded(x), atol=1e-5)
    wild = encoded(np.vstack([x, np.full(5, 1e300)]))
    np.testing.assert_allclose(wild[:-1], encoded(x), atol=0.05)
    assert np.isfinite(wild).all()


def test_a_table_read_as_text_or_by_polars_gives_the_same_features():
    for other in (FRAME.astype(str), pl.from_pandas(FRAME), FRAME.convert_dtypes()):
        np.testing.assert_array_equal(encoded(other), encoded(FRAME))
        np.testing.assert_array_equal(encoded(FRAME, other), encoded(FRAME))


def test_dates_in_every_form():
    days = pd.Series(pd.date_range("2024-01-01", periods=40))
    forms = [days.dt.date, days.dt.strftime("%d.%m.%Y"), days.dt.strftime("%m/%d/%Y")]
    forms += [days.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"), days.astype("M8[s]")]
    for form in forms:
        np.testing.assert_array_equal(encoded(form.to_frame()), encoded(days.to_frame()))
    assert np.isfinite(encoded(pd.DataFrame({"d": [dt.date(2024, 1, 1), pd.NaT, days[9]]}))).all()


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["01/02/2024", "03/04/2024"], "'01/02/2024', in which the day could be first or second"),
        (["2024-01-02", "2024-01-03", "2024-02-31"], "has dates, but also '2024-02-31'"),
        (["1,500", "2"], "'c' has '1,500', in which the ',' could mark thousands"),
        ([*range(99), "1o5"], "has numbers, but also '1o5'"),
        ([1, np.inf], "Row 1 has infinity in column 'c'"),
    ],
)
def test_doubtful_cells_are_named(cells, message):
    with pytest.raises(ValueError, match=message):
        encoded(pd.DataFrame({"c": cells}))


def test_width_is_bounded_and_ids_are_ignored(fitted):
    many = pd.DataFrame({"shop": [f"s{i % 3000}" for i in range(20_000)]})
    assert encoded(many).shape[1] == 33
    assert "'id', 'reference'" in fitted.summary().notes[-1]
    bare = FRAME.drop(columns=["id", "reference"])[:20]
    np.testing.assert_array_equal(
        fitted.decision_function(bare), fitted.decision_function(FRAME[:20])
    )


def test_new_categories_and_blanks_when_scoring(fitted):
    rows = FRAME[:3].assign(channel=["pigeon", None, 7], amount=np.nan, when=None, note=None)
    assert np.isfinite(fitted.decision_function(rows)).all()
    with pytest.raises(ValueError, match="Row 0 has 'lots' in column 'amount', which held numbers"):
        fitted.predict(rows.assign(amount="lots"))


def test_columns_are_matched_by_name(fitted):
    shuffled = FRAME.iloc[:20, ::-1].assign(extra=1)
    np.testing.assert_array_equal(fitted.predict_proba(shuffled), fitted.predict_proba(FRAME[:20]))
    with pytest.raises(ValueError, match=r"lacks the columns \['amount'\]"):
        fitted.predict(FRAME.drop(columns="amount"))


@pytest.mark.slow
def test_awkward_shapes_work():
    x, truth = table(rows=40, features=300, shift=8)
    for awkward in (np.c_[x[:, :2], x[:, :2], np.ones(40)], x[:, :1], x):
        detector = rad.Detector().fit(awkward, partly_labeled(truth, 0.7))
        assert rad.metrics.auroc(detector.decision_function(awkward), truth) > 0.95
    for pair in ([[0.0], [1.0]], [[1.0], [1.0]]):
        low, high = rad.Detector().fit(pair, [None, "anomaly"]).decision_function(pair)
        assert low <= high


@pytest.mark.parametrize(
    "huge", [np.zeros((2, 10_001)), scipy.sparse.csr_array((10**6, 10**6), dtype=float)]
)
def test_a_table_past_the_limits(huge):
    with pytest.raises(ValueError, match=r"[\d,]{5,}.* limit"):
        encoded(huge)


AMOUNTS = np.random.default_rng(0).integers(100, 900_000, 200) / 100


@pytest.mark.parametrize(
    "write",
    [
        "${:,.2f}".format,
        lambda n: f"{n:,.2f}\xa0€".translate(str.maketrans(",.", ".,")),
        lambda n: f"\xa0{n:,.2f} ".replace(",", "\u202f"),
        lambda n: f"{100 * n:.0f}%",
    ],
    ids=["dollars", "euros", "spaces", "percent"],
)
def test_money_as_text_gives_the_typed_result(write):
    typed, text = (pd.DataFrame({"c": cells}) for cells in (AMOUNTS, list(map(write, AMOUNTS))))
    for pair in ((text, text), (typed, text), (text, typed)):
        np.testing.assert_allclose(encoded(*pair), encoded(typed), atol=1e-6)


@pytest.mark.parametrize("pattern", ["%H:%M", "%H:%M:%S", "%I:%M %p"])
def test_times_of_day_as_text(pattern):
    times = [dt.time(int(n) % 24, int(n) % 60) for n in AMOUNTS]
    text = pd.DataFrame({"c": [time.strftime(pattern) for time in times]})
    np.testing.assert_array_equal(encoded(text), encoded(pd.DataFrame({"c": times})))


@pytest.mark.parametrize("odd", ["{}-1234", "C{}", "{}A", "CREDIT-{}", "{}a"])
def test_codes_among_numbers_are_no_error(odd):
    codes = [
        odd.format(n) if n % 41 in (0, 1) and n < 10_050 else str(n) for n in range(10_000, 10_100)
    ] * 3
    assert Encoder.fit(pd.DataFrame({"c": codes})).kinds[0].counts[odd.format(10_004)] == 3


def test_dates_as_a_spreadsheet_restyles_them():
    days = pd.Series(pd.to_datetime("2024-01-01") + pd.to_timedelta(AMOUNTS.round() % 300, "D"))
    serial = (days - pd.Timestamp("1899-12-30")).dt.days.to_frame("date")
    np.testing.assert_array_equal(encoded(serial), encoded(days.to_frame("date")))
    typed = days.to_frame("date")
    for other in (
        serial,
        *(days.dt.strftime(f).to_frame("date") for f in ("%d.%m.%Y", "%m/%d/%Y")),
    ):
        np.testing.assert_array_equal(encoded(typed, other), encoded(typed))
        np.testing.assert_array_equal(encoded(other, typed), encoded(typed))
    for cell, message in [
        ("01/02/2024", "first or second"),
        (7, "column 'date', which held dates"),
    ]:
        with pytest.raises(ValueError, match=message):
            encoded(typed, pd.DataFrame({"date": [cell]}))


def test_accents_in_either_form():
    notes = pd.DataFrame(
        {"c": ["é", "ü"] * 50, "d": [f"{'café ' * (n % 2)}no {n}" for n in range(100)]}
    )
    np.testing.assert_array_equal(
        encoded(notes, notes.map(partial(normalize, "NFD"))), encoded(notes)
    )


def test_codes_match_when_their_type_changes():
    codes = pd.DataFrame({"c": pd.Categorical(["007", "012", "30"] * 5)})
    for other in ([7, 12, 30], [7.0, 12.0, 30.0], [" 007", "12", "30.0"]):
        np.testing.assert_array_equal(
            encoded(codes, pd.DataFrame({"c": other})), encoded(codes)[:3]
        )


def test_what_users_know_of_columns():
    detector = rad.Detector(ignore="amount", categories=["age"]).fit(FRAME, LABELS)
    assert detector.encoder_.kinds[4].counts["30"] == (FRAME.age == 30).sum()
    np.testing.assert_array_equal(
        detector.decision_function(FRAME.drop(columns="amount")), detector.decision_function(FRAME)
    )
    assert "amount" not in str(detector.summary())
    with pytest.raises(ValueError, match="Unknown column 'amout'"):
        rad.Detector(ignore=["amout"]).fit(FRAME, LABELS)
