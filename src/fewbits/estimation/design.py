"""Make a histogram's spec, choosing the protocol with the least predicted error."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from fewbits.core import limits
from fewbits.core.errors import InputError
from fewbits.core.spec import chosen_seed
from fewbits.device.entry import MOST_EVENTS
from fewbits.estimation import ladders
from fewbits.estimation import pilot as pilots
from fewbits.estimation.estimate import Estimate
from fewbits.estimation.fleet import Problem
from fewbits.estimation.model_free import ModelFree
from fewbits.estimation.protocol import HistogramProtocol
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
    """A spec for estimating the histogram of a fleet's events.

    Args:
        categories: Their number, or their names. Names get one more, "(other)", for all the rest.
        bits: The budget of one message.
        protocol: "auto" takes the one with the least predicted error among those that assume no
            more than `model`.
        pilot: Some devices' counts, a row each, or an earlier estimate. It changes the error,
            never the expected value.
        weight: Whether each "device" or each "event" counts once.
        model: "iid" declares that every device draws its events from one distribution.
        events: The events a device. A hint, except under `model="iid"`: there a device with more
            samples that many, and one with fewer abstains.
        seed: Of all the randomness. None draws a fresh one, which the spec then holds.

    Example:
        >>> spec = histogram(["ok", "retry"], bits=16, seed=1)
        >>> messages = spec.encode_batch(["a", "b"], [[3, 1], [1, 1]])
        >>> spec.tally(messages).estimate().shares.round(3).tolist()
        [0.625, 0.375, 0.0]
    """
    size, names = limits.count_or_names("categories", categories, limits.MOST_CATEGORIES)
    if names is not None and names[-1] != OTHER:
        size, names = limits.count_or_names("categories", (*names, OTHER), size + 1)
    bits = limits.whole_number("bits", bits, 1, limits.MOST_BITS)
    events = None if events is None else limits.whole_number("events", events, 1, MOST_EVENTS)
    _check_options(protocol, weight, model, events)

    fleet = record = levels = None
    if isinstance(pilot, Estimate):
        fleet, record = pilots.from_estimate(pilot, names or tuple(map(str, range(size))), events)
    elif pilot is not None:
        fleet, record = pilots.from_counts(pilot, size, names, weight)
        if protocol == "auto" and fleet.guessed:
            fleet = record = None
    if weight == "event":
        counted = fleet is not None and not isinstance(pilot, Estimate)
        levels = ladders.event_levels(
            bits, np.median(fleet.events) if fleet and counted else events
        )
        bits -= (len(levels) - 1).bit_length()

    problem = Problem(size, bits, chosen_seed(seed), events, fleet, model)
    if protocol != "auto":
        scheme = PROTOCOLS[protocol].design(problem)
    elif fleet is None and model is None:  # nothing to predict from, and nothing to choose
        scheme = next(candidates(problem))
    else:
        scheme = problem.best(list(candidates(problem)))
    if levels is not None and isinstance(scheme, ModelFree):
        scheme = scheme.weighted(levels)
    return HistogramSpec(scheme.model_copy(update={"pilot": record}), names)


def candidates(problem: Problem) -> Iterator[HistogramProtocol]:
    """Every protocol that suits the problem and assumes no more than its model."""
    for protocol in PROTOCOLS.values():
        if protocol.model in (None, problem.model):
            with suppress(InputError):
                yield protocol.design(problem)


def _check_options(protocol: str, weight: str, model: str | None, events: int | None) -> None:
    limits.one_of("protocol", protocol, ["auto", *PROTOCOLS])
    limits.one_of("weight", weight, ["device", "event"])
    limits.one_of("model", model, [None, "iid"])
    if protocol != "auto" and PROTOCOLS[protocol].model not in (None, model):
        raise InputError(
            f"`{protocol}` is biased unless every device draws its events from one distribution: "
            'declare that with model="iid", or leave the protocol to "auto"'
        )
    if model == "iid" and events is None:
        raise InputError('model="iid" needs `events`, the number of events a device')
    if model == "iid" and weight == "event":
        raise InputError('under model="iid" both weights give one histogram: leave `weight` out')
