"""Column names: which roles they suggest, and which column a user's word means."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

from fewbits.tables.notes import some
from fewbits.tables.table import Table

# A later group counts only if no column is in an earlier one.
DEVICE = (
    ("device", "deviceid", "deveui", "deviceeui", "eui"),
    ("user", "userid", "sensorid", "meterid", "nodeid", "clientid", "customerid"),
    ("id",),
)
CATEGORY = (("category",), ("event", "eventtype", "eventname", "label"))
COUNT = (("count", "counts", "eventcount"), ("n", "len", "events"))
PAYLOAD = (("payload", "payloadhex"),)
TIME = (("time", "timestamp", "datetime", "eventtime"), ("receivedat", "sentat", "ts", "date"))
KNOWN = {name for role in (DEVICE, CATEGORY, COUNT, PAYLOAD, TIME) for g in role for name in g}
AGAIN = " \u2060#"  # marks a header's second use of a name

_TIME = re.compile(
    r"(time|ts|year|month|week|day|weekday|hour|minute|second|epoch|(.* )?(timestamp|date|datetime)"
    r"|(unix|epoch|event|utc|local) ?time|.* at)( (s|ms|us|ns|utc|local|unix|epoch))?"
)


def words(name: str) -> str:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", name))
    return re.sub(r"[\s_\-.#()\[\]]+", " ", spaced).strip().casefold()


def plain(name: str) -> str:
    """The same for "Wind Speed", "wind_speed" and "windSpeed"."""
    return words(name).replace(" ", "")


def is_time(name: str) -> bool:
    return bool(_TIME.fullmatch(words(name)))


def is_id(name: str) -> bool:
    return words(name).split(" ")[-1] in ("id", "eui", "uuid")


def is_row_number(table: Table, name: str) -> bool:
    unnamed = table.headed and name == table.columns[0] == "column_1"
    unnamed = unnamed and "column_2" not in table.columns
    return unnamed or plain(name) in ("", "index", "unnamed:0", "indexlevel0", "rownames")


def by_role(
    table: Table, among: Iterable[str], role: Sequence[Sequence[str]], flag: str = ""
) -> str | None:
    """The column whose name suggests a role, if there is one."""
    plains = {name: plain(name.partition(AGAIN)[0]) for name in among}
    for group in role:
        found = [name for name in plains if plains[name] in group]
        if len(found) > 1:
            advice = f"choose with {flag}" if flag else "leave all but one out with --ignore"
            raise table.error(f"the {role[0][0]} column could be any of {some(found)}: {advice}")
        if found:
            return found[0]
    return None


def match(table: Table, wanted: Sequence[str]) -> list[str | None]:
    """The column for each name: spelt exactly so, or else the only one that is spelt alike."""
    exact = set(table.columns)
    for name in exact:
        if (first := name.partition(AGAIN)[0]) != name and first in wanted:
            raise table.error(f"two columns are called {first!r}")
    alike: dict[str, list[str]] = {}
    for name in exact.difference(wanted):
        alike.setdefault(plain(name), []).append(name)
    found: list[str | None] = []
    for name in wanted:
        options = [name] if name in exact else alike.pop(plain(name), [])
        if len(options) > 1:
            raise table.error(f"{name!r} could be any of the columns {some(sorted(options))}")
        found.append(options[0] if options else None)
    return found


def one(table: Table, name: str) -> str:
    """The column that a flag names. In a file with no header, its number will do."""
    numbered = f"column_{name}" if not table.headed and name.isdigit() else name
    if (found := match(table, [numbered])[0]) is None:
        raise table.lacks(f"column {name!r}")
    return found


def several(table: Table, given: str | Sequence[str] | None) -> list[str]:
    """The columns that a flag lists, between commas. "a:c" is every column from a to c."""
    if isinstance(given, str):
        given = [given] if given in table.columns else [name.strip() for name in given.split(",")]
    found: list[str] = []
    for name in given or ():
        if ":" in name and match(table, [name]) == [None]:
            ends = sorted(table.columns.index(one(table, end)) for end in name.split(":", 1))
            found += table.columns[ends[0] : ends[1] + 1]
        else:
            found.append(one(table, name))
    return list(dict.fromkeys(found))
