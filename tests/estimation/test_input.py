"""Counts in every form give the same bytes, and bad ones a clear error."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

import fewbits as fb

SPEC = fb.histogram(["a", "b", "c"], bits=24, seed=1)
COUNTS = np.array([[1, 0, 5, 2], [0, 0, 0, 0], [0, 7, 1, 0]])
COLUMNS = {"device": [10, 11, 12], "c": [5, 0, 1], "new": [2, 0, 0], "b": [0, 0, 7], "a": [1, 0, 0]}
UNSORTED = sparse.csr_array(([2, 5, 1, 0, 1, 3, 4], [3, 2, 0, 1, 2, 1, 1], [0, 3, 4, 7]), (3, 4))
STORED_ZERO = sparse.csr_array(([1, 5, 2, 0, 7, 1], [0, 2, 3, 1, 1, 2], [0, 3, 4, 6]), (3, 4))


@pytest.mark.parametrize(
    "data",
    [
        COUNTS.tolist(),
        COUNTS.astype(np.uint8),
        COUNTS.astype(np.float16),
        np.asfortranarray(COUNTS.astype(np.float32)),
        sparse.coo_matrix(COUNTS),
        sparse.dok_array(COUNTS),
        UNSORTED,
        STORED_ZERO,
        pl.DataFrame(COLUMNS),
        pd.DataFrame(COLUMNS).astype("Int32"),
        pa.table(COLUMNS),
    ],
    ids=lambda data: type(data).__name__,
)
def test_every_form_of_batch(data):
    messages = SPEC.encode_batch([10, 11, 12], data)
    assert (messages.devices.tolist(), messages.skipped) == ([10, 12], 1)
    assert messages.payloads.tobytes() == SPEC.encode(10, COUNTS[0]) + SPEC.encode(12, COUNTS[2])


def test_a_column_of_ids_is_never_counted_as_events():
    ids = np.arange(1000, 1010)
    expected = SPEC.encode_batch(ids, {"a": ids % 3 + 1}).payloads
    assert np.array_equal(
        SPEC.encode_batch(ids, {"meter": ids, "a": ids % 3 + 1}).payloads, expected
    )
    for table in ({"meter": [1, 2], "a": [3, 1]}, {"user": [5, 0], "a": [3, 1]}):
        with pytest.raises(fb.InputError, match="ids or an unlisted category"):
            SPEC.encode_batch([1, 2], table)


def test_a_narrow_table_of_many_categories_stays_small():
    spec = fb.histogram([f"c{i}" for i in range(10**5)], bits=17)
    assert len(spec.encode_batch(range(10**5), {"c1": np.ones(10**5, int)})) == 10**5


def test_every_form_of_one_device():
    named = {"c": 5, "new": 1, "newer": 1.0, "a": np.int8(1), "b": 0}
    record = pl.DataFrame(COLUMNS)[0]
    for data in (
        named,
        record,
        record.row(0, named=True),
        pd.Series(COUNTS[0]),
        pd.Series(named),
        sparse.csr_array(COUNTS[:1]),
        (1, 0, 5, 2),
    ):
        assert SPEC.encode(np.int64(10), data) == SPEC.encode("10", COUNTS[0])
    assert SPEC.encode(1, [0, 7, 1]) == SPEC.encode(1, COUNTS[2])
    assert SPEC.encode(1, {}) is SPEC.encode(1, COUNTS[1]) is None


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ([1, -2, 0, 0], "-2"),
        ([1, 0.5, 0, 0], "0.5"),
        ([1, np.nan, 0, 0], "nan"),
        ([1, np.inf, 0, 0], "inf"),
        ([2**40, 2**40, 0, 0], r"2\^40"),
        ([1, 2], "expected 4 counts"),
        (["1", "2", "3", "4"], "number"),
    ],
)
def test_bad_counts(row, cause):
    with pytest.raises(fb.InputError, match=cause):
        SPEC.encode(1, row)
    with pytest.raises(fb.InputError, match=cause):
        SPEC.encode_batch([1], [row])


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (COUNTS[0], "a row a device"),
        (COUNTS[:2], "3 devices but 2"),
        ({"x": [4, 0, 3]}, "no column"),
    ],
)
def test_bad_batches(data, cause):
    with pytest.raises(fb.InputError, match=cause):
        SPEC.encode_batch([1, 2, 3], data)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"bits": 0}, "bits"),
        ({"bits": 4097}, "4,096"),
        ({"bits": 8.0}, "whole number"),
        ({"categories": 10**6 + 1}, "1,000,000"),
        ({"categories": ["a", "a"]}, "twice"),
        ({"categories": ["x" * 2000]}, "characters"),
        ({"bits": 3, "protocol": "sample"}, "needs 7 bits"),
        ({"protocol": "residual"}, "needs a pilot"),
        ({"protocol": "best"}, "'window'"),
        ({"pilot": np.zeros((3, 100))}, "no events"),
        ({"pilot": np.ones((3, 5))}, "the pilot: expected 100"),
        ({"bits": 2, "weight": "event"}, "5 bits"),
        ({"model": "iid"}, "events"),
        ({"seed": -1}, "seed"),
    ],
)
def test_bad_options(options, cause):
    with pytest.raises(fb.InputError, match=cause):
        fb.histogram(**{"categories": 100, "bits": 16, **options})
