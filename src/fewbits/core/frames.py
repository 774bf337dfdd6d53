"""A batch's data as a matrix, from arrays, sparse arrays and polars, pandas or Arrow tables."""

from typing import Any

import numpy as np

from fewbits.core.arrays import Array
from fewbits.core.errors import InputError


def columns_of(data: Any) -> dict[str, Any] | None:
    """A table's or a dict's columns by name, or None if `data` has no names."""
    if hasattr(data, "tocsr"):  # one kind of sparse array is a dict
        return None
    names = data if isinstance(data, dict) else getattr(data, "column_names", None)
    names = getattr(data, "columns", None) if names is None else names
    if names is None:
        return None
    if len(columns := {str(name): data[name] for name in names}) < len(names):
        raise InputError("the table has two columns of one name")
    shapes = {np.shape(column) for column in columns.values()} if isinstance(data, dict) else set()
    if len(shapes) > 1 or any(len(shape) != 1 for shape in shapes):
        raise InputError("the data's columns must be flat, and of one length")
    return columns


def one_row(data: Any) -> Any:
    """One device's data as a list or, where it has names, a dict."""
    if isinstance(data, list | tuple):
        return data
    if hasattr(data, "columns"):
        data = {
            name: _only(np.asarray(values)) for name, values in (columns_of(data) or {}).items()
        }
    unnamed = hasattr(data, "tocsr") or type(getattr(data, "index", None)).__name__ == "RangeIndex"
    if hasattr(data, "keys") and not unnamed:
        return {key: data[key] for key in data.keys()}  # noqa: SIM118 (a pandas series)
    vector = np.asarray(data.toarray() if hasattr(data, "toarray") else data)
    if vector.ndim == 0 or vector.size != vector.shape[-1]:
        raise InputError(f"one device's data is a vector, not of shape {vector.shape}")
    return vector.ravel().tolist()


def _only(values: Array) -> Any:
    if len(values) != 1:
        raise InputError(f"one device's data is one row, not {len(values):,}: use encode_batch")
    return values[0]


def numbers(name: str, column: Any) -> Array:
    """A column as an array of numbers, with NaN for null."""
    values = np.asarray(column)
    if values.dtype.kind in "biuf":
        return values
    if hasattr(column, "isna"):  # pandas has a null of its own
        values = np.where(column.isna(), np.nan, values)
    try:
        if values.dtype == object and not any(isinstance(value, str) for value in values.flat):
            return values.astype(np.float64)
    except (TypeError, ValueError):
        pass
    raise InputError(f"{name} must hold numbers only")


def matrix(data: Any, rows: int | None = None) -> Any:
    """A 2-D array of numbers; a sparse array stays sparse. With `rows`, it must have that many."""
    if not hasattr(data, "tocsr"):
        try:
            data = np.ma.filled(data.astype(float), np.nan) if hasattr(data, "mask") else data
            data = np.asarray(data)
        except ValueError:
            raise InputError("the data's rows differ in length") from None
        data = numbers("the data", data)
    if data.ndim != 2 or data.dtype.kind not in "biuf":
        raise InputError(
            f"the data must be real numbers with a row a device, not {data.dtype} "
            f"of shape {data.shape}"
        )
    if rows is not None and data.shape[0] != rows:
        raise InputError(f"there are {rows:,} devices but {data.shape[0]:,} rows of data")
    return data
