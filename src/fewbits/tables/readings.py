"""Files of readings as a matrix with a row a device. A device's several rows are averaged."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import numpy as np
import polars as pl

from fewbits.core import limits
from fewbits.core.arrays import Array
from fewbits.core.errors import InputError
from fewbits.tables import numbers, rows
from fewbits.tables.cells import as_text
from fewbits.tables.layout import Layout, readings_layout
from fewbits.tables.notes import Notes
from fewbits.tables.options import Options
from fewbits.tables.partitions import by_device
from fewbits.tables.rows import ID, PLACE, Counts, Frames, Source
from fewbits.tables.sources import Paths, open_data
from fewbits.tables.table import Table

T = TypeVar("T")
NO_GROUP = "with no group"
LIMB = 31


@dataclass(frozen=True)
class Readings:
    """`values` has a row for each of `devices`, in order of appearance, and NaN where missing.

    With the option `group`, a device has a row for each group that it is in, named in `groups`.
    """

    devices: pl.Series
    features: tuple[str, ...]
    values: Array
    groups: pl.Series | None
    notes: Notes


def read_readings(
    paths: Paths,
    names: Sequence[str] | None = None,
    *,
    most_devices: int | None = None,
    **options: Any,
) -> Readings:
    """Each device's mean readings.

    Args:
        names: The features wanted, in order, such as a spec's `labels`. By default, the first
            file's columns of numbers.
        most_devices: Past this many, keep a sample of the devices, which depends on ids alone.
        options: See `Options`.
    """
    notes, chosen = Notes(), Options(**options)
    with open_data(paths, chosen) as tables:
        parts = reading_partitions(tables, names, chosen, notes, rows.both)
        devices, values, kept = rows.gathered(parts, most_devices, notes)
    devices, features = devices[kept], tuple(names or notes.columns["features"])
    groups = devices.get_column("group", default=None)
    return Readings(devices["device"], features, np.concatenate(values)[kept], groups, notes)


def reading_partitions(
    tables: list[Table],
    features: Sequence[str] | None,
    options: Options,
    notes: Notes,
    use: Callable[[pl.DataFrame, Array], T],
) -> Iterator[T]:
    """`use(devices, values)` for each partition. `devices` has "key", "device" and PLACE."""
    first = readings_layout(tables[0], options, features)
    limits.count_or_names("features", first.labels, limits.MOST_FEATURES)
    layouts = [first, *(readings_layout(table, options, first.labels) for table in tables[1:])]
    notes.files = len(tables)
    first.describe(notes, "features")
    sources = [Source(e.table, e.columns, e.device, partial(_split, e)) for e in layouts]
    counts: Counts = Counter()
    for averaged, result in by_device(sources, partial(_reduce, use), options, counts):
        rows.record(counts, notes)
        if averaged:
            notes.remark("a device's several rows are averaged")
        yield result
    if counts["rows"] == notes.skipped.total():
        raise InputError(
            f"{tables[0].name} holds no readings: {notes.facts().get('rows skipped', 'no rows')}"
        )


def _split(layout: Layout, frame: pl.DataFrame, counts: Counts) -> Frames:
    table = layout.table
    frame = rows.drop(frame, frame[ID].is_null(), rows.NO_DEVICE, counts)
    groups = []
    if layout.group is not None:
        frame = rows.drop(frame, as_text(table, frame, layout.group).is_null(), NO_GROUP, counts)
        groups = [rows.own_text(as_text(table, frame, layout.group)).alias("group")]
    keys = pl.Series("key", rows.keys_of(table, frame[ID]))
    values = numbers.matrix(table, frame, layout.values).reshape(-1, len(layout.values))
    shape = pl.Array(pl.Float64, len(layout.values))
    columns = [keys, rows.own_text(frame[ID]), frame[PLACE], pl.Series("values", values, shape)]
    return (pl.DataFrame(columns + groups),)


def _reduce(use: Callable[[pl.DataFrame, Array], T], frames: Frames) -> tuple[bool, T]:
    frame = rows.in_order(frames[0])
    codes, firsts = rows.number_keys(frame["key"].to_numpy())
    if "group" in frame.columns:
        group = frame["group"].rank("dense").to_numpy().astype(np.int64)
        codes, firsts = rows.number_keys(group << 32 | codes)
    values, devices = frame["values"].to_numpy(), frame.drop("values")
    if len(firsts) == len(codes):
        return False, use(devices, values)
    order, sizes = np.argsort(codes), np.bincount(codes)
    means = [_means(column[order], sizes) for column in values.T]
    return True, use(devices[firsts], np.stack(means, axis=1))


def _means(values: Array, sizes: Array) -> Array:
    """The mean of each run's finite values, the same to the last bit in any order.

    Sums of floats depend on their order, so these are sums of integers: each value is cut into two
    limbs below the run's largest, which keeps 62 bits.
    """
    starts, present = np.cumsum(sizes) - sizes, np.isfinite(values)
    values = np.where(present, values, 0.0)
    count = np.add.reduceat(present.astype(np.int64), starts)
    exponent = np.frexp(np.maximum.reduceat(np.abs(values), starts))[1]
    scaled = np.ldexp(values, np.repeat(LIMB - exponent, sizes))
    high = np.rint(scaled)
    low = np.rint(np.ldexp(scaled - high, LIMB))
    highs, lows = (np.add.reduceat(limb.astype(np.int64), starts) for limb in (high, low))
    whole, rest = np.divmod(highs, divisor := np.maximum(count, 1))
    mean = whole + np.ldexp(((rest << LIMB) + lows) / divisor, -LIMB)
    return np.where(count > 0, np.ldexp(mean, exponent - LIMB), np.nan)
