"""Fixed-point moments of decoded histograms: the tally that model-free protocols share.

A message decodes to a vector whose expected value is its device's histogram. A table holds, for
each category, Σwv, Σw²v² and Σw²v, where v is the entry over the table's scale. The weight w is 1
unless events are weighted, and then the last column is left out.
"""

import math

import numpy as np

from fewbits.core.arrays import Array
from fewbits.estimation.protocol import Fit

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


def ratio_fit(
    first: Array, second: Array, cross: Array, weight: float, squares: float, signed: bool
) -> Fit:
    """The fit from Σwv, Σw²v² and Σw²v in real units, and from Σw and Σw²."""
    mean, devices = first / weight, weight**2 / squares
    scatter = np.maximum(second - 2 * mean * cross + mean**2 * squares, 0) / weight**2
    # One device says nothing of how devices differ.
    variance = scatter * devices / (devices - 1) if devices > 1.01 else scatter + 0.25
    step: Array | float
    if signed:
        step = max(np.sqrt(variance.mean() / devices), devices**-2)
    else:
        own = np.divide(second, first, out=np.zeros_like(first), where=first > 0)
        step = np.maximum(own, second.sum() / first.sum()) / weight
    return Fit(mean, variance, step, signed, max(1.0, devices - 1))
