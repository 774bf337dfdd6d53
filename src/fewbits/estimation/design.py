"""Make a histogram's spec, choosing the protocol with the least predicted error."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fewbits.core import limits
from fewbits.core.errors import InputError
from fewbits.core.spec import chosen_seed
from fewbits.device.entry import MOST_EVENTS
from fewbits.estimation.fleet import Problem
from fewbits.estimation.protocols import PROTOCOLS
from fewbits.estimation.spec import OTHER, HistogramSpec


def histogram(
    categories: int | Sequence[str],
    *,
    bits: int,
    protocol: str = "auto",
    pilot: Any = None,
    weight: str = "device",
    model: str | None = None,
    events: int | None = None,
    seed: int | None = None,
) -> HistogramSpec:
    size, names = limits.count_or_names("categories", categories, limits.MOST_CATEGORIES)
    if names is not None and names[-1] != OTHER:
        size, names = size + 1, (*names, OTHER)
    limits.one_of("protocol", protocol, ["auto", *PROTOCOLS])
    bits = limits.whole_number("bits", bits, 1, limits.MOST_BITS)
    if events is not None:
        events = limits.whole_number("events", events, 1, MOST_EVENTS)
    problem = Problem(size, bits, chosen_seed(seed), events)
    if protocol != "auto":
        return HistogramSpec(PROTOCOLS[protocol].design(problem), names)
    found = []
    for candidate in PROTOCOLS.values():
        if candidate.model in (None, model):
            try:
                found.append(candidate.design(problem))
            except InputError:
                continue
    fleet = problem.fleet
    best = min(found, key=lambda scheme: np.sqrt(scheme.noise(fleet) + fleet.spread).sum())
    return HistogramSpec(best, names)
