"""How many draws a device can send under the urn, whatever its dither.

Were the number to depend on the dither, the sample would be biased. The length of a sample's code
is a sum over categories, so its worst case over all dithers can be bounded in one pass.
"""

from fewbits.device import Buffer, Constants
from fewbits.device.levels import first_at_least

DRAW = 1024  # the weight that a draw adds to its category
LN2 = 744261118  # costs are in 2^-30 nats
SPARE = LN2 >> 5  # these two cover the range coder's rounding
SPARE_A_DRAW = LN2 >> 12
BUCKETS = 32


def log_ratio(x: int, y: int) -> int:
    """ln(x / y), for x and y below 2^32."""
    doublings = 0
    while x >= 2 * y:
        y, doublings = 2 * y, doublings + 1
    while x < y:
        x, doublings = 2 * x, doublings - 1
    t = ((x - y) << 30) // (x + y)
    square, series = t * t >> 30, 0
    for odd in range(1, 13, 2):
        series += t // odd
        t = t * square >> 30
    return 2 * series + doublings * LN2


def draw_cost(weight: int, earlier: int) -> int:
    return log_ratio((earlier + 1) * DRAW, weight + earlier * DRAW)


def draws_cost(model: Constants, kind: int, start: int, stop: int) -> int:
    """The cost of a category's draws from `start` to `stop`. A batch has the sums in a table."""
    _, weights, _, _, table, span = model
    if span:
        return table[kind * span + stop] - table[kind * span + start]
    cost = 0
    for earlier in range(start, stop):
        cost += draw_cost(weights[kind], earlier)
    return cost


def size_odds(rungs: Buffer, rung: int, draws: int) -> tuple[int, int, int]:
    """Where `draws` lies among the sizes up to a rung. The rung itself has most of the odds."""
    below = rungs[rung - 1] if rung else 0
    others = rungs[rung] - below - 1
    return draws - below - 1, 7 * others + 1 if draws == rungs[rung] else 1, 8 * others + 1


def worst_cost(
    model: Constants, draws: int, index: Buffer, count: Buffer, total: int, work: Buffer
) -> int:
    classes, weights, rungs, rung_ends, _, _ = model
    order, jumps = work[0], work[1]
    rung = first_at_least(rungs, draws)
    _, odds, outcomes = size_odds(rungs, rung, draws)
    cost = log_ratio(
        outcomes << 16, odds * (rung_ends[rung] - (rung_ends[rung - 1] if rung else 0))
    )
    cost += SPARE + draws * SPARE_A_DRAW - draws_cost(model, len(weights) - 1, 0, draws)
    if len(classes) == 0:  # every sample is as likely as any other
        return cost
    for i in range(2 * BUCKETS):
        jumps[i] = 0
    # As the dither passes total - rest, one draw moves from an entry to the one before it.
    rest, earlier = 0, 0
    for step in range(len(index)):
        kind, scaled = classes[index[order[step]]], count[order[step]] * draws
        whole = scaled // total if scaled >= total else 0
        cost += draws_cost(model, kind, 0, whole)
        if scaled > whole * total:
            extra = draws_cost(model, kind, whole, whole + 1)
            if rest and extra != earlier:
                bucket = (total - rest) * BUCKETS // total
                jumps[2 * bucket] += earlier - extra
                jumps[2 * bucket + 1] += max(earlier - extra, 0)
            rest, earlier = rest + scaled - whole * total, extra
            if rest >= total:
                rest, cost = rest - total, cost + extra
    worst = cost
    for bucket in range(BUCKETS):
        worst = max(worst, cost + jumps[2 * bucket + 1])
        cost += jumps[2 * bucket]
    return worst


def choose_draws(
    model: Constants, bits: int, escape: int, index: Buffer, count: Buffer, total: int, work: Buffer
) -> int:
    """All of the device's events if they fit, or else a high rung that does, or 0."""
    rungs = model[2]
    budget = bits * LN2 - log_ratio(1 << escape, (1 << escape) - 1)
    low, high, whole = 0, len(rungs), total <= rungs[len(rungs) - 1]
    while low < high:
        middle = (low + high) >> 1
        cost = worst_cost(model, total if whole else rungs[middle], index, count, total, work)
        if whole:
            if cost <= budget:
                return total
            whole = False
        elif cost <= budget:
            low = middle + 1
        else:
            high = middle
    return rungs[low - 1] if low else 0
