import numpy as np
import pytest

from rad_jax.io import numerals


@pytest.mark.parametrize(
    ("texts", "decimal", "expected"),
    [
        (["1.234", "5"], None, [1.234, 5]),
        (["1,234", "0,5"], None, [1.234, 0.5]),
        (["1,234", "1,234,567"], None, [1234, 1234567]),
        (["1.234", "1.234,5"], None, [1234, 1234.5]),
        (["1,234"], ".", [1234]),
        (["1,234"], numerals.USUALLY_COMMA, [1.234]),
        (
            ["$1,234", "-£5", "(2.50)", "−3", "1'000", "5 %", "1e3"],
            None,
            [1234, -5, -2.5, -3, 1000, 0.05, 1000],
        ),
        (
            ["412.50 EUR", "USD 5", "R$12.50", "7.25-", "-" + " " * 9999 + "x"],
            None,
            [412.5, 5, 12.5, -7.25, None],
        ),
        (["192.168.100.200", "1,2,3", "12-3", "--1", "1.2.3", ".", "$"], None, [None] * 7),
    ],
)
def test_readings(texts, decimal, expected):
    assert numerals.parse(texts, decimal) == expected


@pytest.mark.parametrize(
    ("texts", "decimal"),
    [(["1,234", "5"], None), (["1.234"], numerals.USUALLY_COMMA), (["1.234", "1,5"], None)],
)
def test_doubt_is_an_error(texts, decimal):
    with pytest.raises(ValueError, match="thousands or decimals"):
        numerals.parse(texts, decimal)


@pytest.mark.parametrize(
    ("gap", "mark"), [("", "."), (",", "."), ("", ","), (".", ","), ("\xa0", ",")]
)
def test_any_number_comes_back_and_the_quick_way_agrees(gap, mark):
    rng = np.random.default_rng(0)
    values = np.round(rng.normal(size=300) * 10.0 ** rng.integers(8, size=300), 3)
    texts = [f"{value:,.3f}".translate({ord(","): gap, ord("."): mark}) for value in values]
    assert numerals.parse(texts) == values.tolist()
    if not gap:
        quick = numerals.parse_plain(np.array([*texts, ""], object), mark)
        np.testing.assert_array_equal(quick, [*values, np.nan])
