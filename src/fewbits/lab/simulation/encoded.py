"""Tallies of simulated devices that go through the real encoders."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fewbits.core.compiled import blocks
from fewbits.core.errors import InputError
from fewbits.core.tally import Tally

BATCH = 2**22  # numbers held at once
MOST_ENCODED = 10**11  # numbers in all: about an hour's work


def encoded_tally(
    spec: Any, devices: int, data: Callable[[int], Any], width: int, rng: Any
) -> Tally:
    """With fresh ids, since a device's coins follow from its id."""
    first = int(rng.integers(10**17))
    parts = blocks(slice(first, first + devices), BATCH // (width + 8))
    batches = (spec.encode_batch(np.arange(p.start, p.stop), data(p.stop - p.start)) for p in parts)
    return sum(map(spec.tally, batches))


def require_affordable(numbers: int) -> None:
    if numbers > MOST_ENCODED:
        raise InputError(
            f"that would encode {numbers:.0e} numbers, and the limit is {MOST_ENCODED:.0e}: "
            "take fewer runs or devices, or do without the encoders"
        )
