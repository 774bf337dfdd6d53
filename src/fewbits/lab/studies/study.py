"""What a study returns: rows, the exponents fitted to them, and how to plot them."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

Row: TypeAlias = dict[str, Any]


class Panel(NamedTuple):
    """A plot of the rows of one `sweep`, with a curve for each `series`.

    A row's `rate` is a theorem's, with no constant. `low` and `high` bound its `y`, and
    `encoders` is `y` measured again with every device encoded, where that was affordable.
    """

    sweep: str
    title: str
    x: str
    y: str
    logarithmic: bool = True  # the x axis; the other always is
    of: str = ""  # if `y` is a multiple of another column, to which the bounds belong
    borders: tuple[float, ...] = ()  # between regimes


class Exponent(NamedTuple):
    """The slope of log `quantity` on log `against`, over a range and over its upper half."""

    source: str
    series: str
    quantity: str
    against: str
    start: float
    end: float
    theorem: float
    measured: float
    standard_error: float
    upper_half: float


class Study(NamedTuple):
    rows: list[Row]
    panels: list[Panel]
    exponents: list[Exponent]


def exponent(source: str, rows: Sequence[Row], against: str, quantity: str) -> Exponent:
    """By least squares, for both the measurements and the theorem's rate at the same points."""
    x, y, rate, low, high = (
        np.log([float(row[name]) for row in rows])
        for name in (against, quantity, "rate", "low", "high")
    )

    def weights(x: Any) -> Any:
        return (x - x.mean()) / np.sum((x - x.mean()) ** 2)

    error, half = np.linalg.norm(weights(x) * (high - low) / 3.92), (len(x) - 1) // 2
    slopes = weights(x) @ rate, weights(x) @ y, error, weights(x[half:]) @ y[half:]
    span = rows[0][against], rows[-1][against]
    found = (round(float(slope), 3) + 0.0 for slope in slopes)
    return Exponent(source, rows[0]["series"], quantity, against, *span, *found)


def among(rows: Sequence[Row], **wanted: Any) -> list[Row]:
    return [row for row in rows if all(row[name] == value for name, value in wanted.items())]
