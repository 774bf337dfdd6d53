"""From a protocol's fit to shares on the simplex and intervals."""

from statistics import NormalDist

import numpy as np

from fewbits.core.arrays import Array
from fewbits.estimation.protocol import Fit


def on_simplex(fit: Fit) -> Array:
    """The nearest histogram, each share moving in proportion to its variance."""
    shares = np.maximum(fit.unbiased, 0)
    give = fit.variance + 1e-18 * shares + 1e-300
    inside = np.ones(len(shares), np.bool_)
    while inside.any():  # each pass drops a category, and a few passes drop all that must go
        excess = fit.unbiased[inside].sum() - 1
        shares = np.where(inside, fit.unbiased - excess * (give / give[inside].sum()), 0)
        if shares.min() >= 0:
            break
        inside &= shares > 0
    return shares / shares.sum()


def limits(fit: Fit, z: Array | float) -> tuple[Array, Array]:
    """The ends of each share's interval, at `z` standard deviations' worth of confidence.

    Unless the error is symmetric, this is the gamma interval for weighted counts of Fay and Feuer
    (Statistics in Medicine, 1997), mirrored for a share above one half.
    """
    # Student's quantile with the same tail, by Wallace's close upper bound.
    z = np.sqrt(fit.freedom * np.expm1(np.minimum(np.square(z) / (fit.freedom - 0.5), 100)))
    if fit.signed:
        reach = z * np.sqrt(fit.variance + np.square(fit.step)) + fit.step
        centre = np.clip(fit.unbiased, 0, 1)
        return np.clip(fit.unbiased - reach, 0, centre), np.clip(centre + reach, 0, 1)
    mirrored = (fit.unbiased > 0.5) & (np.asarray(fit.step) < 0.25)
    mean = np.maximum(np.where(mirrored, 1 - fit.unbiased, fit.unbiased), 0)
    low = _gamma_quantile(mean, fit.variance, -z)
    high = _gamma_quantile(mean + fit.step, fit.variance + np.square(fit.step), z)
    # A mean near zero with real noise has a shape so small that its quantiles collapse.
    high = np.maximum(high, mean + fit.step + z * np.sqrt(fit.variance))
    low, high = np.where(mirrored, 1 - high, low), np.where(mirrored, 1 - low, high)
    return np.clip(low, 0, 1), np.clip(high, 0, 1)


def two_sided(confidence_level: float) -> float:
    return -NormalDist().inv_cdf((1 - confidence_level) / 2)


def _gamma_quantile(mean: Array, variance: Array, z: Array | float) -> Array:
    """By Wilson and Hilferty's cube root: within 1% in the upper tail, and far quicker."""
    ninth = np.minimum(variance / np.maximum(9 * mean**2, 1e-300), 1)
    return mean * np.maximum(1 - ninth + z * np.sqrt(ninth), 0) ** 3
