"""The tally that model-free protocols share: fixed-point moments of each decoded histogram.

A message decodes to a vector whose expected value is its device's histogram. Each entry is
`offset + scale · v` with |v| ≤ 1, and a table holds, for each category, Σwv, Σw²v² and Σw²v. The
weight w is 1 unless events are weighted, and then the last of these is left out.
"""

import math
from typing import ClassVar

import numpy as np

from fewbits.core.arrays import Array
from fewbits.core.protocol import Sums
from fewbits.estimation.protocol import Fit, HistogramProtocol

UNIT = float(2**32)
UNWEIGHTED = np.empty(0)


def add(table: Array, category: int, value: float, weight: float) -> None:
    """For kernels: count one entry of a decoded vector."""
    value *= weight
    table[category, 0] += math.floor(value * UNIT + 0.5)
    table[category, 1] += math.ceil(value * value * UNIT)
    if table.shape[1] > 2:
        table[category, 2] += math.floor(value * weight * UNIT + 0.5)


def weight_of(weights: Array, row: int) -> float:
    return weights[row] if len(weights) else 1.0


class ModelFree(HistogramProtocol):
    """A protocol that is unbiased for any fixed data."""

    signed: ClassVar[bool] = False  # whether decoded entries can be negative

    @property
    def scales(self) -> Array:
        """A row for each table that the protocol keeps, broadcast over categories."""
        return np.ones((1, 1))

    @property
    def offset(self) -> Array | float:
        return 0.0

    def decode(self, tags: Array, payloads: Array, weights: Array, tables: Array) -> None:
        """`add` each message to the tables. `weights`, at most 1, is empty if all are 1."""
        raise NotImplementedError

    def sums(self, tags: Array, payloads: Array) -> Sums:
        tables = np.zeros((len(self.scales), self.size, 2), np.int64)
        if len(tags):
            self.decode(tags, payloads, UNWEIGHTED, tables)
        return {"moments": tables}

    def fit(self, sums: Sums, devices: int) -> Fit:
        first, second = self.scaled(sums["moments"])
        return self.ratio_fit(first, second, first, devices, devices)

    def scaled(self, tables: Array) -> list[Array]:
        """The tables' columns in real units, one vector each."""
        powers = (1, 2, 1)[: tables.shape[2]]
        return [(tables[..., i] * (self.scales**p / UNIT)).sum(0) for i, p in enumerate(powers)]

    def ratio_fit(
        self, first: Array, second: Array, cross: Array, weight: float, squares: float
    ) -> Fit:
        """The fit from Σwv, Σw²v², Σw²v, Σw and Σw²."""
        mean, devices = first / weight, weight**2 / squares
        scatter = np.maximum(second - 2 * mean * cross + mean**2 * squares, 0) / weight**2
        # One device says nothing of how devices differ.
        variance = scatter * devices / (devices - 1) if devices > 1.01 else scatter + 0.25
        step: Array | float
        if self.signed:
            step = max(np.sqrt(variance.mean() / devices), devices**-2)
        elif seen := first.sum():
            step = np.maximum(second / np.maximum(first, 1e-300), second.sum() / seen) / weight
        else:
            step = float(self.scales.max()) / devices
        return Fit(self.offset + mean, variance, step, self.signed, max(1.0, devices - 1))
