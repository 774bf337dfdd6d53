"""Users' files, in and out, at any size.

    files ──► tables ──► rows keyed by device ──► partitions ──► counts, readings or a tally

Each function takes a path, a glob, a folder, "-" or a list of them, and the fields of `Options` as
keywords. Names load on first use, since the collector needs `uplinks` alone.
"""

from importlib import import_module
from typing import Any

_HOMES = {
    "Encoded": "encoding",
    "Events": "events",
    "Notes": "notes",
    "Options": "options",
    "Readings": "readings",
    "encode_files": "encoding",
    "read_events": "events",
    "read_readings": "readings",
    "read_tally": "messages",
    "write_table": "output",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
