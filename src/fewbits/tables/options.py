"""What a user may say about their files. Obvious cases need none of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from fewbits.core import limits

NO_COLUMN = "none"


@dataclass(frozen=True)
class Options:
    """The keywords of every reader. The command line has a flag for each but `progress`.

    Attributes:
        device: The column of ids, or "none" to number the rows.
        category, count: The columns of events in long form.
        features: The columns of readings, or of counts in wide form. "a:c" stands for a range.
        ignore: Columns to leave out, written in the same way.
        group: A column that tells groups of readings apart.
        encoding, separator, decimal: Of text files.
        header_row: The row of column names, counting from 1, or 0 if there is none.
        sheet: The name of a workbook's sheet.
        port: Keep only messages on this LoRaWAN port.
        round: Keep only messages with this in their `round` column or, with none, of this UTC day.
        since, until: Keep only messages from the one ISO 8601 time to just before the other.
        memory: MiB of rows to hold before spilling to disk. Peak memory is a few times this.
        scheduler: Run on Dask: a scheduler's address, "local", or a `distributed.Client`.
        progress: Called with a stage's name and the fraction of it that is done.
    """

    device: str | None = None
    category: str | None = None
    count: str | None = None
    features: str | Sequence[str] | None = None
    ignore: str | Sequence[str] | None = None
    group: str | None = None
    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None
    header_row: int | None = None
    sheet: str | None = None
    port: int | None = None
    round: str | None = None
    since: str | None = None
    until: str | None = None
    memory: float = 256
    scheduler: Any = None
    progress: Callable[[str, float], None] = lambda stage, done: None

    def __post_init__(self) -> None:
        limits.one_of("decimal", self.decimal, [None, ".", ","])
        if self.header_row is not None:
            limits.whole_number("header_row", self.header_row, 0, 1000)
