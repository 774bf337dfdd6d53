"""Numbers from cells, in either decimal convention. A cell that is neither is never guessed at."""

from collections.abc import Sequence

import polars as pl

from fewbits.core.arrays import Array
from fewbits.tables.table import Table

MISSING = ("", "-", "?", ".", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "nil", "\\n")
TRUTH = {"true": "1", "false": "0"}
NUMBER = r"[-+−]?[.,]?[0-9][0-9.,'’ \xa0\u202f]*([eE][-+]?[0-9]+)?"
# Also "12 kg", "<0.1" and "(3)": a column of these is refused, since dropping it would hide it.
_NEARLY = rf"^[<>~$€£(]? ?{NUMBER}[^0-9]{{0,8}}$"
_DATE = r"^[0-9]{1,4}[-./][0-9]{1,2}[-./][0-9]{1,4}([ t]|$)|^[0-9]{1,2}:[0-9]{2}"
_SPACES = r"'’ \xa0\u202f"
_EITHER = r"^[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}$"


def _pattern(decimal: str) -> str:
    thousands = "," if decimal == "." else "."
    whole = rf"([0-9]*|[1-9][0-9]{{0,2}}([{thousands}{_SPACES}][0-9]{{3}})+)"
    return rf"^[-+]?{whole}([{decimal}][0-9]*)?(e[-+]?[0-9]+)?$|^[-+]?inf(inity)?$"


def _tidy(cells: pl.Series) -> pl.Series:
    """Lower-case text, with null for every way of writing that a value is missing."""
    text = cells.str.normalize("NFKC").str.strip_chars().str.to_lowercase()
    text = text.str.replace("−", "-", literal=True).replace(TRUTH)
    return text.replace(list(MISSING), None)


def kind(cells: pl.Series) -> str:
    """What a sample of a column holds: "numbers", "mostly empty", "time" or "text"."""
    if cells.dtype.is_temporal():
        return "time"
    if cells.dtype == pl.String:
        cells = _tidy(cells)
        if len(found := cells.drop_nulls()):
            if 2 * found.str.contains(_DATE).sum() > len(found):
                return "time"
            if 5 * found.str.contains(_NEARLY).sum() < len(found):
                return "text"
    elif cells.dtype.is_float():
        cells = cells.fill_nan(None)
    elif not _is_number(cells):
        return "text"
    return "mostly empty" if 2 * cells.null_count() > len(cells) else "numbers"


def decimal_mark(table: Table, frame: pl.DataFrame, columns: Sequence[str]) -> str | None:
    """The mark that most of the telling cells use, or None if no cell tells."""
    text = [frame[name] for name in columns if frame[name].dtype == pl.String]
    if table.decimal or not text:
        return table.decimal
    cells = pl.concat([column.alias("") for column in text])
    cells = _tidy(cells.filter(cells.str.contains_any([".", ","])))
    point, comma = (cells.str.contains(_pattern(mark)) for mark in ".,")
    points, commas = int((point & ~comma).sum()), int((comma & ~point).sum())
    return None if not points + commas else "." if points >= commas else ","


def matrix(table: Table, frame: pl.DataFrame, columns: Sequence[str]) -> Array:
    """The columns as float64, with NaN where a value is missing."""
    mark = decimal_mark(table, frame, columns)
    parsed = pl.DataFrame([_parse(table, frame, name, mark) for name in columns])
    return parsed.to_numpy(order="c", writable=True)


def _is_number(cells: pl.Series) -> bool:
    return cells.dtype.is_numeric() or cells.dtype in (pl.Boolean, pl.Null)


def _parse(table: Table, frame: pl.DataFrame, name: str, mark: str | None) -> pl.Series:
    cells = frame[name]
    if _is_number(cells):
        return cells.cast(pl.Float64)
    if cells.dtype != pl.String:
        raise table.error(f"the column {name!r} holds {cells.dtype}, not numbers")
    if mark is None:
        # Where semicolons separate, a comma is the likelier decimal mark: 1.234 is in doubt too.
        doubt = cells.str.contains(
            _EITHER if table.separator == ";" else _EITHER.replace(".,", ",")
        )
        if doubt.any():
            why = 'may have a decimal or a thousands mark: give --decimal "." or --decimal ","'
            raise table.bad_cell(frame, name, doubt, why)
        mark = "."
    if (
        mark == "."
        and (values := cells.cast(pl.Float64, strict=False)).null_count() == cells.null_count()
    ):
        return values
    text = _tidy(cells)
    digits = text.str.replace_all(f"[{',' if mark == '.' else '.'}{_SPACES}]", "")
    values = digits.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    bad = text.is_not_null() & (values.is_null() | ~text.str.contains(_pattern(mark)))
    if bad.any():
        why = f"is not a number with the decimal mark {mark!r}: correct it, or --ignore the column"
        raise table.bad_cell(frame, name, bad, why)
    return values
