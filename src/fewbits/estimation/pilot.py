"""Turn what a user gives as a pilot, counts or an earlier estimate, into typical devices."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fewbits.core.arrays import Array
from fewbits.core.errors import InputError
from fewbits.estimation.counts import checked_blocks, count_matrix
from fewbits.estimation.estimate import Estimate
from fewbits.estimation.fleet import Fleet
from fewbits.estimation.protocol import PilotRecord

MOST_DEVICES = 1000  # kept for designing and scoring; the shares use all
MOST_ENTRIES = 30_000
UNSEEN = 1e-4  # spread over all categories, so that none is impossible
MOST_EVENTS = 2**20


def from_counts(
    counts: Any, size: int, names: Sequence[str] | None, weight: str
) -> tuple[Fleet, PilotRecord]:
    try:
        matrix = count_matrix(counts, size, names)
        parts = list(checked_blocks(matrix, slice(0, matrix.shape[0])))
    except InputError as error:
        raise InputError(f"the pilot: {error}") from None
    if not any(part.totals.any() for part in parts):
        raise InputError("the pilot has no events")
    lengths = np.concatenate([np.diff(part.starts) for part in parts])
    starts = np.r_[0, np.cumsum(lengths[lengths > 0])]
    category = np.concatenate([part.categories for part in parts])
    whole = Fleet(np.empty(0), starts, category, np.concatenate([part.counts for part in parts]))
    weights = whole.events / 1.0 if weight == "event" else np.ones(whole.devices)
    weights /= weights.sum()
    shares = np.bincount(category, whole.fraction * weights[whole.device], size)
    squares = np.bincount(category, whole.fraction**2 * weights[whole.device], size)
    # A small pilot cannot vouch for what it did not see.
    errors = np.sqrt(np.maximum(squares - shares**2, 0) * (weights @ weights))
    errors = np.hypot(errors, weights @ weights * squares.sum())
    kept = max(16, min(MOST_DEVICES, MOST_ENTRIES * whole.devices // len(category)))
    rows = np.arange(whole.devices)
    if weight == "event" or kept < whole.devices:
        rows = np.random.default_rng(0).choice(rows, kept, replace=weight == "event", p=weights)
    fleet = gathered(_never_zero(shares), [whole], rows, len(category))
    return fleet, PilotRecord(shares=shares, errors=errors)


def from_estimate(
    estimate: Estimate, labels: tuple[str, ...], events: int | None
) -> tuple[Fleet, PilotRecord]:
    """Simulate devices that, under the earlier spec, would have scattered as the real ones did."""
    if not estimate.sufficient:
        raise InputError("the pilot is an estimate from insufficient data")
    if estimate.categories != labels:
        raise InputError("the pilot is an estimate of other categories, or in another order")
    scheme, shares = estimate.tally.spec.scheme, _never_zero(estimate.shares)
    variance = estimate.fit.variance
    # A device that draws n events from the shares stands for one that is as far from them.
    most = min(events or MOST_EVENTS, MOST_EVENTS)
    sizes = np.unique(np.geomspace(1, most, 14).round().astype(int))
    if scheme.model == "iid":
        low = high = scheme.fewest_events
    else:
        spread = 1 - shares @ shares
        scatter = [spread / n + scheme.noise(_likeness(shares, [n], events)).sum() for n in sizes]
        ratios = np.array(scatter) / max(variance.sum() * estimate.devices, 1e-300)
        low = sizes[np.r_[ratios[:-1] <= 1.04, True].argmax()]
        high = max(low, min(sizes[np.flatnonzero(np.r_[True, ratios[1:] >= 0.96])[-1]], 100 * low))
    # Real devices also differ from the estimate by its own error.
    error = variance.sum() / max(1 - shares @ shares, 1e-9)
    between = np.geomspace(low if low == events else low / 2, high if events else 2 * high, 4)
    fleet = _likeness(shares, np.ceil(1 / (1 / between + error)).astype(int), events)
    entries = estimate.shares.sum() / max(variance.sum(), 1e-12)
    fleet = Fleet(fleet.shares, fleet.starts, fleet.category, fleet.count, entries)
    errors = np.hypot(np.sqrt(variance), estimate.fit.step)
    return fleet, PilotRecord(shares=estimate.shares, errors=errors)


def _never_zero(shares: Array) -> Array:
    return (1 - UNSEEN) * shares + UNSEEN / len(shares)


def _likeness(shares: Array, sizes: Any, events: int | None) -> Fleet:
    """As many devices of each size, their counts scaled up to about `events`."""
    fleets = []
    for size in sizes:
        drawn = Fleet.iid(shares, int(size))
        count = drawn.count * max(1, (events or 1009) // size)
        fleets.append(Fleet(shares, drawn.starts, drawn.category, count))
    rows = np.arange(min(MOST_DEVICES // len(fleets), *(fleet.devices for fleet in fleets)))
    return gathered(shares, fleets, rows, np.inf)


def gathered(shares: Array, fleets: list[Fleet], rows: Array, entries: float) -> Fleet:
    """These rows of each fleet."""
    lengths, category, count = [], [], []
    for fleet in fleets:
        lengths.append(length := np.diff(fleet.starts)[rows])
        skip = np.repeat(fleet.starts[rows] + length - np.cumsum(length), length)
        category.append(fleet.category[skip + np.arange(len(skip))])
        count.append(fleet.count[skip + np.arange(len(skip))])
    starts = np.r_[0, np.cumsum(lengths)]
    return Fleet(shares, starts, np.concatenate(category), np.concatenate(count), entries)
