"""What protocols that assume nothing have in common, the weighting of events included."""

from typing import ClassVar, Literal, Self

import numpy as np

from fewbits.core.arrays import Array, Ints
from fewbits.core.protocol import Stage, Sums
from fewbits.device.levels import encode_events
from fewbits.estimation import fields
from fewbits.estimation.moments import UNIT, UNWEIGHTED, ratio_fit
from fewbits.estimation.protocol import Fit, HistogramProtocol

# Weights span 2^40, more than one fixed-point table resolves: each factor of 16 has its own.
BAND = 16.0
BANDS = 11


class ModelFree(HistogramProtocol):
    """A protocol that is unbiased for any fixed data.

    Under `weight="event"` the payload's top bits hold the device's number of events, rounded at
    random to one of `event_levels`, and the protocol has the rest: `own_bits`.
    """

    signed: ClassVar[bool] = False  # whether decoded entries can be negative

    event_levels: Ints | None = None

    def own_stages(self, batch: bool) -> tuple[Stage, ...]:
        raise NotImplementedError

    def in_code(self, payloads: Array) -> Array:
        """Which payloads are valid, going by their low `own_bits`."""
        raise NotImplementedError

    def decode(self, tags: Array, payloads: Array, weights: Array, tables: Array) -> None:
        """`moments.add` each message. `weights`, at most 1, is empty if all are 1."""
        raise NotImplementedError

    @property
    def scales(self) -> tuple[float, ...]:
        """The scale of each table that `decode` fills."""
        return (1.0,)

    def weighted(self, levels: Array) -> Self:
        """This protocol with events weighted, in as many more bits as the levels need."""
        bits = self.bits + (len(levels) - 1).bit_length()
        return type(self)(**{**self.model_dump(), "bits": bits, "event_levels": levels})

    @property
    def weight(self) -> Literal["device", "event"]:
        return "device" if self.event_levels is None else "event"

    @property
    def own_bits(self) -> int:
        levels = 1 if self.event_levels is None else len(self.event_levels)
        return self.bits - (levels - 1).bit_length()

    def stages(self) -> tuple[Stage, ...]:
        return self._event_stage() + self.own_stages(False)

    def batch_stages(self) -> tuple[Stage, ...]:
        return self._event_stage() + self.own_stages(True)

    def _event_stage(self) -> tuple[Stage, ...]:
        constants = (self.own_bits, self.bits - self.own_bits, self.event_levels)
        return () if self.event_levels is None else (Stage(encode_events, constants),)

    def valid(self, tags: Array, payloads: Array) -> Array:
        return self.in_code(payloads)

    def sums(self, tags: Array, payloads: Array) -> Sums:
        if self.event_levels is None:
            tables = np.zeros((len(self.scales), self.size, 2), np.int64)
            if len(tags):
                self.decode(tags, payloads, UNWEIGHTED, tables)
            return {"moments": tables}
        tables = np.zeros((BANDS, len(self.scales), self.size, 3), np.int64)
        level = fields.read(payloads, self.own_bits, self.bits - self.own_bits)
        band = ((np.frexp(self.event_levels)[1] - 1) // 4)[level]
        for number in np.flatnonzero(np.bincount(band)):
            rows = band == number
            weights = self.event_levels[level[rows]] / BAND ** (number + 1)
            self.decode(tags[rows], payloads[rows], weights, tables[number])
        return {"moments": tables, "levels": np.bincount(level, minlength=len(self.event_levels))}

    def fit(self, sums: Sums, devices: int) -> Fit | None:
        tables, scales = sums["moments"], np.array(self.scales)[:, None]
        if not tables.any():  # no device had an event in its window
            return None
        if self.event_levels is None:
            first, second = (tables[..., i] * (scales ** (i + 1) / UNIT) for i in range(2))
            return ratio_fit(first, second, first, devices, devices, self.signed)
        tops = BAND ** np.arange(1, BANDS + 1)[:, None, None]
        units = (tops * scales, (tops * scales) ** 2, tops**2 * scales)
        first, second, cross = ((tables[..., i] * units[i]).sum(axis=0) / UNIT for i in range(3))
        weight, squares = ((sums["levels"] * self.event_levels**n).sum() for n in (1.0, 2.0))
        return ratio_fit(first, second, cross, weight, squares, self.signed)
