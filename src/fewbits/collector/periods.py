"""Rounds that are stretches of UTC time, and their names."""

import re
from datetime import UTC, datetime
from functools import lru_cache

from fewbits.core.errors import InputError

DAY = 86400
LONGEST_NAME = 100
_UNITS = {"s": 1, "m": 60, "h": 3600, "d": DAY}
_ORIGIN = -3 * DAY  # a Monday, on which weekly rounds begin


def duration(text: str) -> int:
    """The seconds in a text such as 15m, 6h or 7d."""
    if not (found := re.fullmatch("([1-9][0-9]{0,3})([smhd])", text)):
        raise InputError(f"{text!r} is not a length of time such as 90s, 15m, 6h or 7d")
    return int(found[1]) * _UNITS[found[2]]


def name_at(time: float, length: int) -> str:
    """The round of `length` seconds that holds this moment."""
    return _name(int(time) - (int(time) - _ORIGIN) % length, length)


@lru_cache(1024)
def _name(start: int, length: int) -> str:
    moment = datetime.fromtimestamp(start, UTC)
    if length % DAY == 0:
        return f"{moment:%Y-%m-%d}"
    return f"{moment:%Y-%m-%dT%H:%M:%SZ}" if length % 60 else f"{moment:%Y-%m-%dT%H:%MZ}"


def start_of(name: str) -> int | None:
    """When a round begins, if its name is of the form that `name_at` gives."""
    if not re.fullmatch(r"\d{4}-\d\d-\d\d(T\d\d:\d\d(:\d\d)?Z)?", name):
        return None
    try:
        return int(datetime.fromisoformat(name).replace(tzinfo=UTC).timestamp())
    except ValueError:
        return None


def checked_name(name: str) -> str:
    if len(name) > LONGEST_NAME or not name.isprintable():
        raise InputError(f"a round's name is printable text of at most {LONGEST_NAME} characters")
    return name
