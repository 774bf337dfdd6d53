"""Where the table starts in a grid of text cells, from a delimited file or a sheet."""

import re
from collections import Counter
from typing import NamedTuple

from fewbits.core.errors import InputError
from fewbits.tables import names
from fewbits.tables.numbers import MISSING, NUMBER

ROWS_SEARCHED = 60


class Header(NamedTuple):
    columns: tuple[str, ...]
    skip: int  # rows above the data
    headed: bool


def find_header(grid: list[list[str]], given: int | None, source: str) -> Header:
    """The header is the first row that fills the table's width; titles and comments do not."""
    grid = [_trimmed(row) for row in grid]
    rows = [(i, row) for i, row in enumerate(grid) if row]
    if not rows:
        return Header((), 0, True)
    if given is not None and (given > len(grid) or (given and not grid[given - 1])):
        raise InputError(f"{source}: row {given} is empty, so it cannot be the header")
    lengths = Counter(len(row) for _, row in rows[len(rows) // 2 :])
    width = max(lengths, key=lambda length: (lengths[length], length))
    if given:
        start = given - 1
    else:
        start = next((i for i, row in rows if _fills(row, width, grid[i + 1 :])), rows[0][0])
    first, body = grid[start], [row for i, row in rows if i > start]
    if given == 0 or (given is None and _is_data(first, body, f"{source}, row {start + 1}")):
        return Header(_distinct([""] * max(map(len, [first, *body]))), start, False)
    if _lacks_row_names(first := _uncommented(first, width), body):
        first = ["", *first]
    unnamed = [""] * (min(map(len, body), default=0) - len(first))
    return Header(_distinct(first + unnamed), start + 1, True)


def _trimmed(row: list[str]) -> list[str]:
    cells = [cell.strip() for cell in row]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _uncommented(row: list[str], width: int) -> list[str]:
    """NumPy writes its header as a comment."""
    return row[1:] if row[0] == "#" and len(row) > width else [row[0].removeprefix("# "), *row[1:]]


def _number(cell: str) -> bool:
    return bool(re.fullmatch(NUMBER, cell)) or cell.lower() in MISSING


def _fills(row: list[str], width: int, below: list[list[str]]) -> bool:
    filled = sum(map(bool, row))
    if row[0].startswith("#"):  # a comment, unless it names the columns of the data just below
        after = next(filter(None, below), ["#"])
        named = any(names.plain(cell) in names.KNOWN for cell in row) or all(map(_number, after))
        return named and not after[0].startswith("#") and len(_uncommented(row, width)) == width
    if len(row) >= width:
        return 2 * filled >= width
    return filled > 1 and _lacks_row_names(row, [r for r in below if r])


def _lacks_row_names(first: list[str], body: list[list[str]]) -> bool:
    """R writes a name before each row, and none for that column in the header."""
    distinct = len({row[0] for row in body}) == len(body) > 0
    return distinct and all(len(row) == len(first) + 1 for row in body)


def _is_data(first: list[str], body: list[list[str]], where: str) -> bool:
    if [cell for cell in first if cell] == list(map(str, range(sum(map(bool, first))))):
        return False  # how pandas writes columns that have no names
    if all(map(_number, first)):
        return True
    if any(names.plain(cell) in names.KNOWN for cell in first):
        return False
    numeric = [
        cell
        for i, cell in enumerate(first)
        if (cells := [row[i] for row in body if i < len(row) and row[i]])
        and all(map(_number, cells))
    ]
    if any(numeric) and all(map(_number, numeric)):
        raise InputError(
            f"{where} could be a header or data: give its number as --header-row, or 0 for none"
        )
    return False


def _distinct(cells: list[str]) -> tuple[str, ...]:
    columns = [cell or f"column_{i}" for i, cell in enumerate(cells, 1)]
    seen: Counter[str] = Counter()
    for i, name in enumerate(columns):
        seen[name] += 1
        columns[i] = name if seen[name] == 1 else f"{name}{names.AGAIN}{seen[name]}"
    return tuple(columns)
