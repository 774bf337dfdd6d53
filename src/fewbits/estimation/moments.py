"""Fixed-point moments of decoded histograms: the tally that model-free protocols share.

A message decodes to a vector whose expected value is its device's histogram. A table holds, for
each category, Σwv, Σw²v² and Σw²v, where v is the entry over the table's scale. Unless events are
weighted, the weight w is 1 and the last column is left out.
"""

import numpy as np

from fewbits.core.arrays import Array
from fewbits.estimation.protocol import Fit

UNIT = float(2**32)
UNWEIGHTED = np.empty(0)


def fixed_point(value: float, weight: float) -> tuple[float, float, float]:
    """One entry's part of each column: whole numbers, still as floats."""
    value *= weight
    first, cross = np.floor(value * UNIT + 0.5), np.floor(value * weight * UNIT + 0.5)
    return first, np.ceil(value * value * UNIT), cross


def add(table: Array, category: int, value: float, weight: float) -> None:
    """For kernels: count one entry of a decoded vector."""
    first, second, cross = fixed_point(value, weight)
    table[category, 0] += int(first)
    table[category, 1] += int(second)
    if table.shape[1] > 2:
        table[category, 2] += int(cross)


def weight_of(weights: Array, row: int) -> float:
    return weights[row] if len(weights) else 1.0


def ratio_fit(
    first: Array, second: Array, cross: Array, weight: float, squares: float, signed: bool
) -> Fit:
    """The fit from each table's Σwv, Σw²v² and Σw²v in real units, and from Σw and Σw².

    If `signed`, the first table's entries may be negative. All other entries count sightings.
    """
    mean, devices = first.sum(axis=0) / weight, weight**2 / squares
    scatter = second.sum(axis=0) - 2 * mean * cross.sum(axis=0) + mean**2 * squares
    scatter = np.maximum(scatter, 0) / weight**2
    # One device says nothing of how devices differ.
    variance = scatter * devices / (devices - 1) if devices > 1.01 else scatter + 0.25
    step = max(np.sqrt(variance.mean() / devices), devices**-2) if signed else 0.0
    seen, seen_squares = first[int(signed) :].sum(axis=0), second[int(signed) :].sum(axis=0)
    if seen.any():
        own = seen_squares / np.where(seen > 0, seen, np.inf)
        step = np.maximum(own / weight, max(step, seen_squares.sum() / seen.sum() / weight))
    return Fit(mean, variance, step, signed, max(1.0, devices - 1), 1 / devices)
