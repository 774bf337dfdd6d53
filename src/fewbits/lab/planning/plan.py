"""The planner's one entry point. Each job's module loads only when it is asked for."""

from collections.abc import Callable
from inspect import signature
from typing import Any

from fewbits.core.errors import InputError
from fewbits.core.limits import one_of
from fewbits.lab.planning.result import Plan


def plan(job: str, /, **question: Any) -> Plan:
    """Give two of `devices`, `bits` and the target, and get the third with the best protocol.

    Args:
        job: "detector", whose target is `shift`, or "histogram", whose target is `error`.
        link: In place of `bits`, a name such as "lorawan", "sigfox" or "satellite". If bits are
            solved for, it is their limit.
        loss: The share of messages that are lost at random.

    For a detector:
        features: Their number or names. A baseline of readings gives it.
        power, alpha, tolerance: 0.9, 0.05 and 0 by default. With devices, bits and shift all
            given, the power is solved for.
        baseline: Normal readings, or how many rows of them there will be.
        reference: The messages in a reference round, or "same" for as many as in this one. With
            neither this nor a baseline, the Gaussian model is assumed.
        coins: "public" or "private".
        one_feature: Plan for a shift in one feature, and not in a random direction.

    For a histogram:
        categories, events, pilot, weight, model: As for `fewbits.histogram`. A pilot of counts
            gives the first two. Without one, events are taken to be uniform and independent.
        two_rounds: With no pilot, let part of the fleet report first and be one, if that pays.

    Example:
        >>> found = plan("detector", features=64, bits=8, shift=0.2)
        >>> found.protocol, found.devices > found.full_data
        ('codebook', True)
    """
    one_of("job", job, ["detector", "histogram"])
    planner: Callable[..., Plan]
    if job == "detector":
        from fewbits.lab.planning.detector import plan_detector as planner
    else:
        from fewbits.lab.planning.histogram import plan_histogram as planner
    if foreign := question.keys() - signature(planner).parameters.keys():
        raise InputError(f"a {job}'s plan takes no {', '.join(sorted(foreign))}")
    return planner(**question)
