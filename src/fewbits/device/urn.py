"""`sample` under a Pólya urn: a larger systematic sample, range-coded by how likely it is.

A device that gains nothing by it says so, and leaves the payload's low bits to `multiset`.
Categories are ordered by class, the likeliest first; with no pilot the tables by category are
empty, and all are in one class.
"""

from fewbits.device import Buffer, Constants
from fewbits.device.levels import first_at_least
from fewbits.device.payload import put_bits
from fewbits.device.urn_size import DRAW, choose_draws, size_odds

NARROWEST = 1 << 54
FRACTION_BYTES = 9
COUNT_BITS = 13  # of a node on the stack, whose other bits say where its categories end
STACK = 24


def weight_before(cumulative: Constants, place: int) -> int:
    """A batch has a table by place. A device goes by where each class starts."""
    table, starts, before, weights = cumulative
    if len(table):
        return table[place]
    kind = first_at_least(starts, place + 1) - 1
    return before[kind] + (place - starts[kind]) * weights[kind]


def split_odds(odds: Buffer, draws: int, left: int, right: int) -> int:
    """Beta-binomial odds that 0, 1, … of the draws go left, none below the true. Their sum."""
    peak = 0 if left <= right else draws
    if left > DRAW and right > DRAW:
        peak = min(draws, (draws + 1) * (left - DRAW) // (left + right - 2 * DRAW))
    odds[peak] = total = (1 << 30) + 1
    for side in range(2):
        near, far, start = (right, left, draws - peak) if side else (left, right, peak)
        height = 1 << 40
        for c in range(start, draws):
            if height:
                rise = (draws - c) * (near + c * DRAW)
                fall = (c + 1) * (far + (draws - c - 1) * DRAW)
                height = height * ((rise << 19) // fall + 1) >> 19
            odds[draws - c - 1 if side else c + 1] = (height >> 10) + 1
            total += (height >> 10) + 1
    return total


def first_interval(bits: int, escape: int) -> tuple[int, int]:
    """The coder's width, and the byte in whose units it is. The top of the code is the escape."""
    byte = (bits - 54) >> 3
    width = 1 << bits - 8 * byte
    return width - (width >> escape), byte


def narrow(
    digits: Buffer, interval: tuple[int, int], before: int, odds: int, total: int
) -> tuple[int, int]:
    width, byte = interval
    while width < NARROWEST:
        width, byte = width << 8, byte - 1
    step = width // total
    digits[STACK + max(byte + FRACTION_BYTES, 0)] += step * before
    return step * odds, byte


def code_sample(
    cumulative: Constants, size: int, draws: int, interval: tuple[int, int], work: Buffer
) -> tuple[int, int]:
    """Halve the categories again and again, coding how many of the sorted places go left."""
    odds, places, stack = work[0], work[1], work[2]
    low, done, depth = 0, 0, 1
    stack[0] = size << COUNT_BITS | draws
    while depth:
        high, upto = stack[depth - 1] >> COUNT_BITS, stack[depth - 1] & (1 << COUNT_BITS) - 1
        start, end = weight_before(cumulative, low), weight_before(cumulative, high)
        if upto - done > 1 and high - low > 1:
            middle = (low + high) >> 1
            cut = weight_before(cumulative, middle)
            total = split_odds(odds, upto - done, cut - start, end - cut)
            left, before = 0, 0
            while done + left < upto and places[done + left] < middle:
                before += odds[left]
                left += 1
            interval = narrow(stack, interval, before, odds[left], total)
            stack[depth] = middle << COUNT_BITS | done + left
            depth += 1
            continue
        if upto > done and high - low > 1:
            cut = weight_before(cumulative, places[done])
            own = weight_before(cumulative, places[done] + 1) - cut
            interval = narrow(stack, interval, cut - start, own, end - start)
        low, done, depth = high, upto, depth - 1
    return interval


def order_by_class(classes: Buffer, kinds: int, index: Buffer, work: Buffer) -> None:
    """A counting sort of the entries into work[0]."""
    order, starts = work[0], work[1]
    for kind in range(kinds + 1):
        starts[kind] = 0
    for entry in range(len(index)):
        starts[classes[index[entry]] + 1] += 1
    for kind in range(kinds):
        starts[kind + 1] += starts[kind]
    for entry in range(len(index)):
        kind = classes[index[entry]]
        order[starts[kind]] = entry
        starts[kind] += 1


def encode_urn(
    constants: Constants,
    tag: int,
    index: Buffer,
    count: Buffer,
    total: int,
    work: Buffer,
    out: Buffer,
) -> bool:
    size, bits, escape, small, exact, place, cumulative, model = constants
    classes, weights, rungs, rung_ends, _, _ = model
    draws = 0
    if total > exact and total != small:
        if len(classes):
            order_by_class(classes, len(weights) - 1, index, work)
        draws = choose_draws(model, bits, escape, index, count, total, work)
    if draws:
        order, places, digits = work[0], work[1], work[2]
        position, done = tag % total, 0
        for step in range(len(index)):
            entry = order[step] if len(classes) else step
            position += count[entry] * draws
            while position >= total:
                places[done] = place[index[entry]] if len(classes) else index[entry]
                position, done = position - total, done + 1
        length = (bits + 7) >> 3
        for i in range(FRACTION_BYTES + length):
            digits[STACK + i] = 255 if i < FRACTION_BYTES else 0  # rounds the low end up
        rung = first_at_least(rungs, draws)
        before = rung_ends[rung - 1] if rung else 0
        interval = first_interval(bits, escape)
        interval = narrow(digits, interval, before, rung_ends[rung] - before, 1 << 16)
        before, odds, outcomes = size_odds(rungs, rung, draws)
        interval = narrow(digits, interval, before, odds, outcomes)
        width, byte = code_sample(cumulative, size, draws, interval, work)
        if byte >= 0 or (byte > -8 and width >> -8 * byte):  # as `choose_draws` foresaw
            carry = 0
            for i in range(FRACTION_BYTES + length):
                carry += digits[STACK + i]
                if i >= FRACTION_BYTES:
                    put_bits(out, 8 * (i - FRACTION_BYTES), 8, carry & 255)
                carry >>= 8
            return True
    put_bits(out, bits - escape, escape, (1 << escape) - 1)
    return False
