"""`residual`: a device's own random rotation of its distance from the pilot, coarsely quantised.

A device too far from the pilot says so, and leaves the payload's low bits to the next stage.
"""

from fewbits.device import Buffer, Constants
from fewbits.device.coins import coin, words
from fewbits.device.levels import random_level
from fewbits.device.payload import put_bits

NORM_COIN = 3
FLIP_COINS = 4
FRACTION_BITS = 22


def square_root(square: int) -> int:
    """Rounded down, one bit at a time."""
    root = 0
    for bit in range(30, -1, -1):
        trial = root | 1 << bit
        if trial * trial <= square:
            root = trial
    return root


def flip_signs(values: Buffer, tag: int, turn: int) -> None:
    size = len(values)
    for group in range((size + 63) >> 6):
        low, high = words(tag, FLIP_COINS + turn, group)
        flip_32(values, 64 * group, low)
        if size > 32:
            flip_32(values, 64 * group + 32, high)


def flip_32(values: Buffer, start: int, flips: int) -> None:
    for bit in range(32):
        flip = -(flips >> bit & 1)
        values[start + bit] = (values[start + bit] ^ flip) - flip


def hadamard(work: Buffer, row: int) -> int:
    """Transform one of two rows, the other being spare. Return the row that holds the result.

    Every pass has the same shape (Pease's), which a compiler can vectorise.
    """
    size = len(work[0])
    half, quarter = size >> 1, size >> 2
    while size > 1:
        old, new = work[row], work[1 - row]
        if size > 2:
            for i in range(quarter):
                a, b = old[4 * i] + old[4 * i + 1], old[4 * i] - old[4 * i + 1]
                c, d = old[4 * i + 2] + old[4 * i + 3], old[4 * i + 2] - old[4 * i + 3]
                new[i], new[i + quarter] = a + c, b + d
                new[i + 2 * quarter], new[i + 3 * quarter] = a - c, b - d
        else:
            for i in range(half):
                new[i], new[i + half] = old[2 * i] + old[2 * i + 1], old[2 * i] - old[2 * i + 1]
        size, row = size >> 2, 1 - row
    return row


def encode_residual(
    constants: Constants,
    tag: int,
    index: Buffer,
    count: Buffer,
    total: int,
    work: Buffer,
    out: Buffer,
) -> bool:
    field, norm_bits, rounds, width, steps, centre, gains, levels = constants
    values = work[0]
    for i in range(len(centre)):
        values[i] = -centre[i] * gains[i]
    for i in range(len(centre), len(values)):
        values[i] = 0
    inverse = (1 << 62) // total
    for entry in range(len(index)):
        # count / total to the nearest 2^-22. A product comes within 2 of it, and is quick.
        fraction = count[entry] * inverse >> 62 - FRACTION_BITS
        rest = (count[entry] << FRACTION_BITS) + (total >> 1) - fraction * total
        fraction += (rest >= total) + (rest >= 2 * total)
        values[index[entry]] += fraction * gains[index[entry]]
    square = 0
    for i in range(len(centre)):
        square += values[i] * values[i]
    norm = square_root(square)
    if norm > levels[len(levels) - 1]:
        put_bits(out, field, norm_bits, len(levels))
        return False
    level = random_level(levels, norm, coin(tag, NORM_COIN, 0))
    put_bits(out, field, norm_bits, max(level, 0))
    row = 0
    for turn in range(rounds):
        flip_signs(work[row], tag, turn)
        row = hadamard(work, row)
    values, position = work[row], 0
    if level >= 0 and field <= len(values):  # whole bytes of signs at a time, only for speed
        for i in range(field >> 3):
            byte = 0
            for j in range(8):
                byte |= (values[8 * i + j] >= 0) << j
            out[len(out) - 1 - i] = byte
        position = field & ~7
    for i in range(position, min(field, len(values))):
        wide = 1 if i < field - width * len(values) else 0
        top = (1 << width + wide) - 1
        if top == 1:
            cell = 1 if values[i] >= 0 else 0
        else:
            cell = min(max(values[i] // (max(norm, 1) * steps[wide]) + (top + 1 >> 1), 0), top)
        put_bits(out, position, width + wide, top - cell if level < 0 else cell)
        position += width + wide
    return True
