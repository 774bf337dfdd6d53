"""What is known of the fleet before it reports, from which protocols are designed and scored."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from fewbits.core.arrays import Array

SIMULATED_ENTRIES = 8000
SHARE_GROUPS = 24


@dataclass(frozen=True)
class Fleet:
    """Typical devices, as the nonzero entries of their count matrix in row order.

    Attributes:
        shares: The histogram expected of the whole fleet. No share is zero.
        starts: Where each device's entries start, and where the last one's end.
    """

    shares: Array
    starts: Array
    category: Array
    count: Array

    @classmethod
    def iid(cls, shares: Array, events: int) -> "Fleet":
        """Devices that each draw that many events from `shares`."""
        rng, size = np.random.default_rng(0), len(shares)
        devices = max(4, SIMULATED_ENTRIES // min(events, size))
        if events >= size:
            counts = rng.multinomial(events, shares, devices).ravel()
            cell = np.flatnonzero(counts)
            count = counts[cell]
        else:
            drawn = rng.choice(size, (devices, events), p=shares)
            cell, count = np.unique(drawn + size * np.arange(devices)[:, None], return_counts=True)
        return cls(shares, np.searchsorted(cell, size * np.arange(devices + 1)), cell % size, count)

    @property
    def devices(self) -> int:
        return len(self.starts) - 1

    @cached_property
    def device(self) -> Array:
        """Each entry's device."""
        return np.repeat(np.arange(self.devices), np.diff(self.starts))

    @cached_property
    def events(self) -> Array:
        """Each device's number of events."""
        return np.add.reduceat(self.count, self.starts[:-1])

    @cached_property
    def fraction(self) -> Array:
        """Each entry's part of its device's events."""
        return self.count / self.events[self.device]

    def by_category(self, values: Array) -> Array:
        """The mean over devices of a value an entry, pooled over categories of similar share.

        A pilot holds too few entries of a rare category to give its mean alone.
        """
        logs = np.log(self.shares)
        group = ((logs - logs.min()) * (SHARE_GROUPS / (np.ptp(logs) + 1))).astype(np.int64)
        found = np.bincount(group[self.category], values, SHARE_GROUPS) / self.devices
        return self.shares * found[group] / np.bincount(group, self.shares, SHARE_GROUPS)[group]

    @cached_property
    def spread(self) -> Array:
        """The variance between devices of each category's fraction: the error of full data."""
        deviation = self.fraction - self.shares[self.category]
        squares = np.bincount(self.category, deviation**2, len(self.shares))
        absent = self.devices - np.bincount(self.category, minlength=len(self.shares))
        direct = (squares + absent * self.shares**2) / self.devices
        pooled = self.by_category(self.fraction**2)
        return np.where(absent > self.devices - 20, np.maximum(pooled - self.shares**2, 0), direct)


@dataclass(frozen=True)
class Problem:
    """What a protocol is designed for.

    Attributes:
        events: The events a device, if the user said. Under `model="iid"` they did.
        pilot: The devices of the pilot or, from an earlier estimate, a likeness of them.
    """

    size: int
    bits: int
    seed: int
    events: int | None = None
    pilot: Fleet | None = field(default=None, repr=False)

    @cached_property
    def fleet(self) -> Fleet:
        """The pilot or else uniform i.i.d. devices, with 100 events each unless the user said."""
        return self.pilot or Fleet.iid(np.full(self.size, 1 / self.size), self.events or 100)
