"""What each budget would lose on the user's own data, found by running the real encoders."""

from collections.abc import Iterable
from typing import Any

from fewbits.core import limits
from fewbits.lab.replay.detector import replay_detector
from fewbits.lab.replay.histogram import replay_histogram
from fewbits.lab.replay.result import Replay

JOBS: dict[str, Any] = {"histogram": replay_histogram, "detector": replay_detector}


def replay(
    job: str, data: Any, *, bits: int | Iterable[int] | None = None, **options: Any
) -> Replay:
    """Run data through specs of several budgets, and recommend one.

    Every trial splits the rows at random, makes specs from one part and scores them on the other.

    Args:
        job: "histogram" or "detector".
        data: Counts or readings, a row a device: an array, a SciPy sparse array or a table.
        bits: The budgets to try. By default, four that common links can carry.

    Keyword Args:
        devices: In one round. By default it follows the data's size, up to a limit.
        trials: By default, as many as fit in a fixed amount of work.
        seed: Of all the randomness. None draws a fresh one, which the result holds.
        protocol: As for a spec.
        progress: Called with a stage's name and the fraction of it that is done.
        categories: For a histogram, the columns' names, if `data` has none.
        weight: For a histogram, as for its spec.
        pilot: For a histogram, False makes specs with no pilot.
        shifts: For a detector, the lengths to inject, in standard deviations after whitening.
        groups: For a detector, a label for each row, or the name of the table's column of them.
        normal: The group that the others are compared with. By default, the largest.
        alpha, coins: For a detector, as for its test and its spec.

    Example:
        >>> import numpy as np
        >>> counts = np.random.default_rng(0).poisson([9, 3, 1], (500, 3))
        >>> replay("histogram", counts, bits=[2, 32], protocol="sample", seed=1).recommended
        32
    """
    limits.one_of("job", job, JOBS)
    return JOBS[job](data, bits=bits, **options)
