"""Ids and labels from cells. They are text, whatever they look like."""

import polars as pl

from fewbits.core.limits import LONGEST_LABEL
from fewbits.tables.table import Table

# A spreadsheet runs a cell that starts like this, unless an apostrophe comes first.
_FORMULA = r"'*[\s]*[=+\-@\t\r]"


def as_text(table: Table, frame: pl.DataFrame, name: str) -> pl.Series:
    """Null where a cell is empty. Formats without types lose the spaces around a cell."""
    cells = frame[name]
    if cells.dtype.is_float():  # data frames make these of integers with a gap
        cells = cells.fill_nan(None)
        if (bad := (cells != cells.round()) | (cells.abs() >= 2**53)).any():
            raise table.bad_cell(frame, name, bad, "is a fraction or rounded: store it as text")
        cells = cells.cast(pl.Int64)
    if cells.dtype.is_nested() or cells.dtype == pl.Binary:
        raise table.error(f"the column {name!r} holds {cells.dtype}, not text")
    cells = cells.cast(pl.String)
    if not table.typed:
        cells = cells.str.strip_chars()
    lengths = cells.str.len_bytes()
    if (lengths > LONGEST_LABEL).any() and (bad := cells.str.len_chars() > LONGEST_LABEL).any():
        raise table.bad_cell(frame, name, bad, f"is over {LONGEST_LABEL:,} characters long")
    return cells.replace("", None) if (lengths == 0).any() else cells


def shielded(cells: pl.Series) -> pl.Series:
    """Text that no spreadsheet takes for a formula."""
    initials = "".join(cells.str.head(1).unique().drop_nulls())
    return cells if initials.isalnum() else cells.str.replace(f"^({_FORMULA})", "'${1}")


def unshielded(cells: pl.Series) -> pl.Series:
    """The text that `shielded` was given."""
    return (
        cells.str.replace(f"^'({_FORMULA})", "${1}") if cells.str.starts_with("'").any() else cells
    )
