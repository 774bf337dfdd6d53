"""Readings to whole numbers, their projections, and those as signs or finer levels.

`reading_step` is a detector's only floating-point work. All that follows is integer arithmetic,
so a batch may compute it in any order and still send the same bytes.
"""

from fewbits.device import Buffer, Constants
from fewbits.device.payload import put_bits

MOST_STEPS = 8191


def raised_steps(reading: float, centre: float, gain: float) -> float:
    """Steps from the centre, within ±8,191, raised so that cutting off the fraction rounds them."""
    steps = (reading - centre) * gain + 8192.5
    return max(min(steps, 16383.0), 1.0)


def reading_step(reading: float, centre: float, gain: float) -> int:
    return int(raised_steps(reading, centre, gain)) - 8192


def cohort_of(tag: int, cohorts: int) -> int:
    """The tag's lowest bit breaks ties, and the next 30 choose the cohort."""
    return (tag >> 1 & 0x3FFFFFFF) * cohorts >> 30


def project(constants: Constants, tag: int, readings: Buffer, work: Buffer) -> None:
    """Leave the cohort's values in `work[0]`. With no weights, they are the features themselves."""
    centre, gain, weights, offsets = constants[0], constants[1], constants[2], constants[3]
    directions, cohorts, width = constants[4], constants[5], constants[6]
    values, steps, size = work[0], work[1], len(centre)
    for i in range(size):
        steps[i] = reading_step(readings[i], centre[i], gain[i])
    first = cohort_of(tag, cohorts) * width
    for j in range(width):
        direction = (first + j) % directions
        if len(weights) == 0:
            values[j] = steps[direction]
        else:
            total, row = -offsets[direction], direction * size
            for i in range(size):
                total += weights[row + i] * steps[i]
            values[j] = total


def write_levels(constants: Constants, tag: int, values: Buffer, work: Buffer, out: Buffer) -> None:
    """Send each value as one of 2^depth even levels. At depth 1 that is its sign.

    A value on an edge goes up for half of the devices and down for the rest, so a constant
    reading is seen whichever way it starts to move.
    """
    width, depth, step = constants[6], constants[7], constants[8]
    down, done = 1 - (tag & 1), 0
    if depth == 1:
        for i in range(width >> 3):  # whole bytes at a time, only for speed
            byte = 0
            for j in range(8):
                byte |= (values[8 * i + j] >= down) << j
            out[len(out) - 1 - i] = byte
        done = width & ~7
    half = 1 << depth - 1
    for j in range(done, width):
        level = min(max((values[j] - down) // step, -half), half - 1)
        put_bits(out, j * depth, depth, level + half)


def encode_levels(
    constants: Constants, tag: int, readings: Buffer, work: Buffer, out: Buffer
) -> None:
    project(constants, tag, readings, work)
    write_levels(constants, tag, work[0], work, out)
