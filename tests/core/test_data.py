from dataclasses import replace

import jax
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

import rad_jax as rad
from tests.reference import as_data, three_groups

GROUPS = [np.clip(np.round(3 * x + 20), 0, 99) for x in three_groups()]
NAMES = list("abcde")


def scores_from(groups, x):
    return rad.score(rad.fit(rad.shallow(), as_data(groups)), x)


@pytest.mark.parametrize(
    "form",
    [
        lambda x: x.astype(np.uint8),
        lambda x: x.astype(np.int16),
        lambda x: x.astype(np.float64),
        lambda x: x.tolist(),
        np.asfortranarray,
        sparse.csr_array,
        lambda x: pd.DataFrame(x, columns=NAMES).convert_dtypes(),
        lambda x: pl.DataFrame(x, schema=NAMES),
    ],
)
def test_every_form_gives_the_float32_result(form):
    plain = [x.astype(np.float32) for x in GROUPS]
    found = scores_from([form(x) for x in GROUPS], form(GROUPS[2]))
    np.testing.assert_array_equal(found, scores_from(plain, plain[2]))


def test_booleans():
    flags = [x > 20 for x in GROUPS]
    numbers = [x.astype(np.float32) for x in flags]
    np.testing.assert_array_equal(scores_from(flags, flags[2]), scores_from(numbers, numbers[2]))


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_columns_are_matched_by_name(frame):
    normal, anomaly, pool = (frame(dict(zip(NAMES, x.T, strict=True))) for x in GROUPS)
    found = scores_from([normal, anomaly[NAMES[::-1]], pool], pool[list("caebd")])
    np.testing.assert_array_equal(found, scores_from(GROUPS, GROUPS[2]))
    with pytest.raises(ValueError, match=r"lacks the columns \['e'\]"):
        scores_from([normal, anomaly, pool], pool[NAMES[:4]])
    with pytest.raises(ValueError, match=r"normal lacks the columns \['a'\]"):
        as_data([normal[NAMES[1:]], anomaly, pool])


@pytest.mark.parametrize(
    ("anomaly", "message"),
    [
        (None, "At least one checked anomaly"),
        (np.zeros((0, 2)), "At least one checked anomaly"),
        ([[1, 2], [3, np.nan]], "anomaly has a missing or infinite value in row 1, column 1"),
        (pd.DataFrame({"p": [1], "q": [np.inf]}), "row 0, column 'q'"),
        (pd.DataFrame({"p": [1], "q": ["yes"]}), "Column 'q' of anomaly must hold only numbers"),
        (pd.DataFrame({"p": [1], "q": pd.to_datetime(["2020"])}), "Column 'q' of anomaly"),
        (np.ma.array([[1, 2]], mask=[[0, 1]]), "missing"),
        ([1.0, 2.0], r"x\[None\] for one row"),
        ([[1, 2], [3]], "rows of one length"),
        ([[1, 2, 3]], r"anomaly has shape \(1, 3\)"),
        ([[1e30, 0]], "Column 0 of the data runs from"),
        (sparse.coo_array((100_000, 100_000)), "limit for making one dense"),
    ],
)
def test_refusals(anomaly, message):
    with pytest.raises(ValueError, match=message):
        rad.Data.from_groups(anomaly=anomaly, unlabeled=np.eye(2))


def test_an_offset_that_float32_would_blur_is_refused():
    with pytest.raises(ValueError, match=r"float32 can't resolve\. Subtract its mean"):
        as_data([x + 1.7e9 for x in GROUPS])


def test_timestamps_that_float32_resolves_fit_right():
    stamps = [x * [1e6, 1, 1, 1, 1] + [1.7e9, 0, 0, 0, 0] for x in GROUPS]
    found = scores_from(stamps, stamps[2])
    np.testing.assert_allclose(found, scores_from(GROUPS, GROUPS[2]), atol=1e-3)


def test_masks_in_any_order_with_padding():
    data, order = as_data(GROUPS), np.random.default_rng(0).permutation(208)
    x = np.concatenate([data.x, np.full((10, 5), 1e6)])[order]
    groups = rad.Groups(*(np.pad(mask, (0, 10))[order] for mask in data.groups))
    fitted = rad.fit(rad.shallow(), rad.Data(x, groups))
    np.testing.assert_allclose(
        rad.score(fitted, GROUPS[2]), scores_from(GROUPS, GROUPS[2]), atol=1e-4
    )
    with pytest.raises(ValueError, match="head=None"):
        rad.fit(rad.shallow(), rad.Data(x, groups, head=38))


def test_hold_out_keeps_names_and_shows_no_padding():
    data = as_data([pd.DataFrame(x, columns=NAMES) for x in GROUPS])
    padded = rad.Data(
        np.r_[data.x, data.x[:5]], rad.Groups(*(np.pad(m, (0, 5)) for m in data.groups))
    )
    assert [len(part.x) for part in padded.hold_out(jax.random.key(0))] == [158, 40]
    assert [part.columns for part in data.hold_out(jax.random.key(0))] == [tuple(NAMES)] * 2
    with pytest.raises(ValueError, match="fraction must be"):
        data.hold_out(jax.random.key(0), 20)


def test_replacing_groups_or_rows_leaves_nothing_of_the_old():
    data = as_data([pd.DataFrame(x, columns=NAMES) for x in GROUPS])
    relabeled = replace(data, groups=rad.Groups(*data.groups[::-1]))
    assert (relabeled.head, relabeled.full, relabeled.columns) == (None, False, tuple(NAMES))
    assert (replace(data, x=data.x + 1).head, jax.jit(lambda d: d)(data).head) == (38, 38)
    renamed = replace(data, x=pd.DataFrame(data.x, columns=NAMES[::-1]))
    assert rad.fit(rad.shallow(), renamed).columns == tuple(NAMES[::-1])
    with pytest.raises(ValueError, match="columns has 5 names"):
        rad.fit(rad.shallow(), replace(data, x=data.x[:, :2]))


@pytest.mark.slow
def test_masks_that_jit_cant_refuse_void_the_fit():
    data, fit = as_data(GROUPS), jax.jit(rad.fit)
    normal, anomaly, pool = (mask * 1.0 for mask in data.groups)
    for masks, status in [
        ((normal, anomaly, pool), "converged"),
        ((normal, anomaly / 2, pool), "invalid_groups"),
        ((normal, anomaly, pool + normal), "invalid_groups"),
    ]:
        fitted = fit(rad.shallow("square"), rad.Data(data.x, rad.Groups(*masks)))
        assert str(fitted.status) == status
        assert np.isnan(rad.score(fitted, data.x)).all() == (status != "converged")
