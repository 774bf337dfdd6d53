"""The power of the χ² test on scores, for Gaussian readings."""

from functools import lru_cache
from math import inf

import numpy as np

from fewbits.core.arrays import Array
from fewbits.detection import laws
from fewbits.detection.codes import MEANS, Code
from fewbits.detection.layout import Layout
from fewbits.detection.scores import half_step

LENGTHS = 12  # at which saturation is worked out, among those that a shift may seem to have


def score_power(
    layout: Layout,
    size: int,
    code: Code,
    shift: float,
    devices: float,
    reference: float | None,
    alpha: float,
    tolerance: float,
    one_feature: bool,
) -> float:
    """Averaged over the share of the shift that the directions catch. Allows for saturation."""
    from scipy.special import chdtri, ndtr

    count = layout.directions
    fleet = devices if reference is None else devices * reference / max(devices + reference, 1)
    each = fleet * layout.width / count
    if one_feature:
        each = fleet * (layout.cohorts * layout.width // count) / layout.cohorts
    if each <= 0:
        return 0.0
    shares, weights = laws.seen_share(count, size)
    null = code.response(0.0)[1][0]
    sizes, chances = (np.ones(1), np.ones(1) / count) if one_feature else _coordinates(count)
    # The weight of this round in the covariance that `scores.against_reference` uses.
    lean = 1.0 if reference is None else (2 * devices + reference) / (3 * (devices + reference))

    def moved(length: float) -> tuple[Array, Array]:
        """The noncentrality for each share, and how much narrower than usual its noise is."""
        grid = np.geomspace(max(shares[0], shares[-1] / 1e3), shares[-1], min(LENGTHS, len(shares)))
        gains, noises = [], []
        for seen in max(length, 1e-6) * np.sqrt(grid):
            mean, square = (
                np.interp(seen * sizes, MEANS, c) for c in code.response(seen**2 / count)
            )
            if reference is None:
                assumed, actual = square, square - mean**2
            else:
                assumed = lean * (square - mean**2) + (1 - lean) * null
                actual = fleet * ((square - mean**2) / devices + null / reference)
            parts = chances * mean**2 / assumed
            gains.append(count * parts.sum() / seen**2)
            noises.append(parts @ (actual / assumed) / parts.sum())
        gain = np.exp(np.interp(np.log(shares), np.log(grid), np.log(gains)))
        return each * gain * length**2 * shares, np.interp(shares, grid, noises)

    def passing(bar: float, noncentrality: Array, noise: Array) -> float:
        spread = 2 * count + 4 * noncentrality
        narrowed = np.sqrt(spread / (2 * (count - 1 + noise) + 4 * noncentrality * noise + 1e-9))
        mean = count + noncentrality
        x = mean + (bar - mean + 1 - noise) * narrowed
        return float(weights @ ndtr(-laws.noncentral_z(x, count, noncentrality)))

    bar = (chdtri(count, alpha) ** 0.5 + half_step(each * null, count)) ** 2
    if reference is not None:
        bar = _within_groups(bar, count, lean, devices, reference)
    if tolerance:
        allowed = moved(tolerance * (1 + code.doubt))
        bar = max(bar, laws.first_true(lambda x: passing(x, *allowed) <= alpha, 1e14))
    return min(passing(bar, *moved(shift)), 1.0) if bar < inf else 0.0


def _within_groups(bar: float, count: int, lean: float, devices: float, reference: float) -> float:
    """The bar, for a statistic that knew the covariance within the groups.

    The real one is bounded, since its covariance takes in the gap between the groups, and is
    raised by that covariance's noise, as Marchenko and Pastur's equation tells.
    """
    room = 1 - bar * lean * (1 - lean) * (1 / devices + 1 / reference)
    if room <= 0:
        return inf
    raised, groups = 1.0, ((lean, devices), (1 - lean, reference))
    for _ in range(20):
        raised = 1 / sum(share / (1 + raised * share * count / n) for share, n in groups)
    return bar / room / raised


@lru_cache(256)
def _coordinates(count: int) -> tuple[Array, Array]:
    """Nodes and weights for the size of one coordinate of a random unit vector."""
    shares, weights = (values[::10] for values in laws.seen_share(1, count))
    return np.sqrt(shares), weights / weights.sum()
