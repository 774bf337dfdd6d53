"""When messages were sent: seconds since 1970 in UTC. A time with no offset is taken as UTC."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from math import inf

import polars as pl

from fewbits.core.errors import InputError
from fewbits.tables.uplinks import LAST_TIME

DAY = 86400
_FORMATS = (
    "%+",
    "%Y-%m-%dT%H:%M:%S%.f",
    "%Y-%m-%d %H:%M:%S%.f",
    "%Y-%m-%d %H:%M",
    "%Y-%m-%dT%H:%M",
    "%Y-%m-%d",
)


def seconds(cells: pl.Series) -> pl.Series:
    """Null where a cell is no time, or is ambiguous, as 01/02/2026 is."""
    if cells.dtype in (pl.Datetime, pl.Date):
        return cells.dt.epoch("us") / 1e6
    if not cells.dtype.is_numeric():
        cells = cells.cast(pl.String).str.strip_chars()
    found = cells.cast(pl.Float64, strict=False).fill_nan(None)
    for _ in ("milliseconds", "microseconds", "nanoseconds"):
        found = found.zip_with(found < LAST_TIME, found / 1000)
    for form in _FORMATS:
        if cells.dtype == pl.String and found.null_count() > cells.null_count():
            parsed = cells.str.to_datetime(form, time_unit="us", strict=False)
            found = found.zip_with(found.is_not_null(), parsed.dt.epoch("us") / 1e6)
    return pl.select(pl.when(found.is_between(0, LAST_TIME, closed="left")).then(found)).to_series()


def window(day: str | None, since: str | None, until: str | None) -> tuple[float, float] | None:
    """The times that all three allow, or None if none is given."""
    if (day, since, until) == (None, None, None):
        return None
    start, stop = _moment(since) if since else -inf, _moment(until) if until else inf
    if day is not None:
        try:
            midnight = _moment(date.fromisoformat(day).isoformat())
        except ValueError:
            raise InputError(
                f"with no column called round, a round is a UTC day such as 2026-03-01, not {day!r}"
            ) from None
        start, stop = max(start, midnight), min(stop, midnight + DAY)
    return start, stop


def _moment(text: str) -> float:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise InputError(f"{text!r} is not a time such as 2026-03-01T06:00Z") from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def shown(time: float) -> str:
    return f"{datetime(1970, 1, 1) + timedelta(seconds=int(time)):%Y-%m-%dT%H:%M:%S}Z"


@dataclass(frozen=True)
class Span:
    """The first and last times of some devices' messages, and how many sent on several days."""

    first: float = inf
    last: float = -inf
    on_several_days: int = 0

    @classmethod
    def of(cls, messages: pl.DataFrame) -> "Span":
        time = pl.col("time")
        first, last = messages.select(first=time.min(), last=time.max()).row(0)
        if first is None:
            return cls()
        if first // DAY == last // DAY:
            return cls(first, last)
        several = messages.group_by("key").agg(time.min() // DAY < time.max() // DAY)
        return cls(first, last, int(several["time"].sum()))

    def __add__(self, other: "Span") -> "Span":
        several = self.on_several_days + other.on_several_days
        return Span(min(self.first, other.first), max(self.last, other.last), several)
