"""`window`: one event from a random window of categories, and that window's mass in levels."""

from fewbits.device import Buffer, Constants
from fewbits.device.coins import coin
from fewbits.device.payload import put_bits

WINDOW_COINS = 1


def encode_window(
    constants: Constants,
    tag: int,
    index: Buffer,
    count: Buffer,
    total: int,
    work: Buffer,
    out: Buffer,
) -> None:
    size, field, width, stride, levels, ratio = constants
    turn = tag % size
    mass = 0
    for entry in range(len(index)):
        if (index[entry] * stride + turn) % size < width:
            mass += count[entry]
    if mass == 0:
        return
    # Level i stands for the mass ratio^-i. Rounding at random to a neighbour keeps the mean.
    level, scaled = 0, mass
    while level < levels - 1 and scaled * ratio <= total:
        level, scaled = level + 1, scaled * ratio
    chance = coin(tag, WINDOW_COINS, 0)
    if level == levels - 1:
        if chance % total >= scaled:
            return
    elif chance % (total * (ratio - 1)) >= scaled * ratio - total:
        level += 1
    left = coin(tag, WINDOW_COINS, 1) % mass
    for entry in range(len(index)):
        place = (index[entry] * stride + turn) % size
        if place < width:
            left -= count[entry]
            if left < 0:
                put_bits(out, 0, field, 1 + level * width + place)
                return
