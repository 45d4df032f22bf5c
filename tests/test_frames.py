"""pandas and polars frames, other array-likes, and long tables with ids."""

import datetime
import pickle

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from references import low_rank

import proxkit as pk

CALLS = {
    "robust_pca": (lambda X: pk.robust_pca(X, 2), ("low_rank", "sparse")),
    "soft_impute": (lambda X: pk.soft_impute(X, 1.0), ("low_rank", "filled")),
    "complete": (pk.complete, ("filled",)),
}
each_call = pytest.mark.parametrize(("call", "parts"), CALLS.values(), ids=CALLS)


@pytest.fixture
def table(rng):
    cells = np.round(10 * low_rank(rng, 40, 6, 2))
    cells[rng.random(cells.shape) < 0.15] = np.nan
    index = pd.date_range("2020-01-01", periods=40, name="day")
    return pd.DataFrame(cells, index, list("fedcba"))


@pytest.fixture
def cells(table):
    """The rows, columns and values of the table's observed cells."""
    rows, cols = np.nonzero(table.notna())
    return rows, cols, table.to_numpy()[rows, cols]


@each_call
def test_a_frame_in_gives_frames_out(table, call, parts):
    result, plain = call(table), call(table.to_numpy())
    for part in parts:
        expected = pd.DataFrame(getattr(plain, part), table.index, table.columns)
        pd.testing.assert_frame_equal(getattr(result, part), expected)


@pytest.mark.parametrize("dtype", ["Int64", "Float64", object, pd.SparseDtype(float)], ids=str)
def test_every_numeric_dtype_marks_its_missing_cells(table, dtype):
    filled = pk.complete(table.astype(dtype)).filled
    pd.testing.assert_frame_equal(filled, pk.complete(table).filled)


@pytest.mark.parametrize("dtype", ["float32", "Float32"])
def test_float32_stays_float32(table, dtype):
    assert set(pk.complete(table.astype(dtype)).filled.dtypes) == {np.dtype(np.float32)}


@each_call
def test_transform_matches_columns_by_name(table, call, parts):
    result = call(table)
    expected = result.transform(table[:3])
    pd.testing.assert_frame_equal(result.transform(table[:3].sort_index(axis=1)), expected)
    row = result.transform(table.iloc[0].sort_index())
    pd.testing.assert_series_equal(row, expected.iloc[0])
    with pytest.raises(ValueError, match=r"missing \['a'\], new \['z'\]"):
        result.transform(table.rename(columns={"a": "z"}))


def test_a_mask_is_matched_by_its_labels(table):
    fit = pk.soft_impute(table.fillna(0), 1.0, observed=table.notna().iloc[::-1, ::-1])
    pd.testing.assert_frame_equal(fit.filled, pk.soft_impute(table, 1.0).filled)


@pytest.mark.parametrize("library", [pd, pl], ids=["pandas", "polars"])
@pytest.mark.parametrize("entry", ["1.5", datetime.datetime(2020, 1, 1), datetime.timedelta(1)])
def test_a_text_or_date_column_is_named(library, entry):
    with pytest.raises(TypeError, match="column 'note' of X"):
        pk.complete(library.DataFrame({"level": [1.0, 2.0], "note": [entry, entry]}))


def test_polars_and_other_array_likes_give_arrays(table):
    class Wrapped:
        def __array__(self, dtype=None, copy=None):
            return table.to_numpy()

    with_nulls = pl.DataFrame(table.to_numpy()).fill_nan(None).cast({"column_0": pl.Int32})
    for X in (with_nulls, Wrapped()):
        np.testing.assert_allclose(pk.complete(X).filled, pk.complete(table).filled)


DAYS = pd.date_range("2020-01-01", periods=40)
IDS = {
    "gaps": [1000 - 7 * n for n in range(40)],
    "text": [f"user {n}" for n in range(40)],
    "mixed": [n // 2 if n % 2 else str(n // 2) for n in range(40)],
    "pairs": [(n % 2, f"shop {n}") for n in range(40)],
    "beyond int64": [-1, *range(2**63, 2**63 + 39)],
    "dates": list(DAYS),
}


@pytest.mark.parametrize("ids", IDS.values(), ids=IDS)
def test_triplets_take_any_ids(table, cells, ids):
    rows, cols, values = cells
    fit = pk.soft_impute(pk.Triplets([ids[row] for row in rows], table.columns[cols], values), 1.0)
    expected = pk.soft_impute(table, 1.0).low_rank
    np.testing.assert_allclose(fit.predict(ids, "c"), expected["c"], atol=1e-3)
    assert set(fit.row_ids) == set(ids)
    assert fit.col_ids.tolist() == list("abcdef")


@pytest.mark.parametrize("unit", ["s", "ns"])
def test_a_date_is_found_however_it_is_spelled(cells, unit):
    rows, cols, values = cells
    fit = pk.soft_impute(pk.Triplets(DAYS.as_unit(unit)[rows], cols, values), 1.0)
    for day in (DAYS[2], datetime.date(2020, 1, 3), np.datetime64("2020-01-03"), "2020-01-03"):
        assert fit.predict(day, 1) == pytest.approx(fit.low_rank[2, 1])


def test_an_unseen_id_gets_the_offsets_under_complete(rng):
    users, items = np.divmod(rng.permutation(60 * 30)[:900], 30)
    user_offsets, item_offsets = np.linspace(-1, 1, 60), np.linspace(-1, 1, 30)
    stars = 3 + user_offsets[users] + item_offsets[items] + rng.normal(0, 0.2, 900)
    ratings = pk.Triplets(users, items, stars)
    result = pk.complete(ratings, "ratings")
    np.testing.assert_allclose(result.predict(999, range(30)), 3 + item_offsets, atol=0.25)
    np.testing.assert_allclose(result.predict(range(60), 999), 3 + user_offsets, atol=0.25)
    assert result.predict(999, 999) == pytest.approx(ratings.values.mean())
    with pytest.raises(ValueError, match="rows has the id 999"):
        pk.soft_impute(ratings, 1.0).predict(999, 0)


def test_ids_of_the_wrong_sort_are_not_taken_for_unseen_ones(cells):
    rows, cols, values = cells
    result = pk.complete(pk.Triplets(rows, cols.astype(str), values))
    with pytest.raises(TypeError, match="must be numbers, as in the fit, but they are text"):
        result.predict("3", "1")
    with pytest.raises(TypeError, match="must be text"):
        result.predict(3, 1)


def test_new_rows_as_triplets(table, cells):
    rows, cols, values = cells
    fit, first = pk.soft_impute(pk.Triplets(*cells), 1.0), rows == 0
    new = pk.Triplets(["new"] * first.sum(), cols[first], values[first])
    np.testing.assert_allclose(fit.transform(new), fit.low_rank[:1], atol=1e-3)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (["a", "b", "a"], r"cell \('a', 1\) is given more than once"),
        (["a", None, "b"], "rows has a missing id"),
        ([1.0, np.nan, 2.0], "rows has a missing id"),
        (pd.array([1, None, 2]), "rows has a missing id"),
        (["a", "b"], "vectors of one length"),
    ],
)
def test_a_bad_long_table_says_why(rows, message):
    with pytest.raises(ValueError, match=message):
        pk.complete(pk.Triplets(rows, [1, 2, 1], [3.0, 4.0, 5.0]))


@each_call
def test_labels_survive_pickle_and_joblib(table, call, parts, tmp_path):
    result = call(table)
    joblib.dump(result, tmp_path / "result")
    for twin in (pickle.loads(pickle.dumps(result)), joblib.load(tmp_path / "result")):
        for part in parts:
            pd.testing.assert_frame_equal(getattr(twin, part), getattr(result, part))


def test_ids_survive_pickle(table, cells):
    rows, cols, values = cells
    result = pk.complete(pk.Triplets(rows, table.columns[cols], values))
    assert pickle.loads(pickle.dumps(result)).predict(3, "c") == result.predict(3, "c")


def test_polars_columns_are_matched_by_name(rng):
    frame = pl.DataFrame(
        rng.standard_normal((40, 2)) @ rng.standard_normal((2, 4)), schema=list("abcd")
    )
    as_pandas = pd.DataFrame(frame.to_numpy(), columns=frame.columns)
    for fitted in (frame, as_pandas):
        fit = pk.hard_impute(fitted, 2)
        for new_rows in (frame[list("dcba")], as_pandas[list("dcba")]):
            np.testing.assert_allclose(fit.transform(new_rows), frame, atol=1e-8)


def test_an_array_that_joblib_maps_counts_as_in_memory():
    results = joblib.Parallel(2)(joblib.delayed(pk.complete)(np.ones((20_000, 10))) for _ in "a")
    assert (results[0].filled == 1).all()


def test_a_mask_follows_its_reordered_columns(rng):
    frame = pd.DataFrame(low_rank(rng, 30, 6, 2), columns=list("abcdef"))
    fit, seen = pk.hard_impute(frame, 2), pd.Series([False, *[True] * 5], frame.columns)
    spoiled = frame.assign(a=99.0).iloc[:, ::-1]
    mask = np.tile(seen.to_numpy()[::-1], (30, 1))
    np.testing.assert_allclose(fit.transform(spoiled, observed=mask), frame, atol=1e-8)
    np.testing.assert_allclose(fit.transform(spoiled.iloc[0], observed=seen), frame.iloc[0])
