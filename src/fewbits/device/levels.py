"""Random rounding to a ladder of levels, and the stage that sends a device's number of events."""

from fewbits.device import Buffer, Constants
from fewbits.device.coins import coin
from fewbits.device.payload import put_bits

EVENT_COIN = 2


def first_at_least(rising: Buffer, value: int) -> int:
    low, high = 0, len(rising)
    while low < high:
        middle = (low + high) >> 1
        if rising[middle] < value:
            low = middle + 1
        else:
            high = middle
    return low


def random_level(levels: Buffer, value: int, chance: int) -> int:
    """A level whose mean is `value`, which is at most the last. -1 stands for minus the first."""
    upper = first_at_least(levels, value)
    below = levels[upper - 1] if upper else -levels[0]
    return upper if chance % (levels[upper] - below) < value - below else upper - 1


def encode_events(
    constants: Constants,
    tag: int,
    index: Buffer,
    count: Buffer,
    total: int,
    work: Buffer,
    out: Buffer,
) -> None:
    position, width, levels = constants
    put_bits(out, position, width, random_level(levels, total, coin(tag, EVENT_COIN, 0)))
