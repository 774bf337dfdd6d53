"""Whether each block of features is longer than its threshold."""

from fewbits.device import Buffer, Constants
from fewbits.device.payload import put_bits
from fewbits.device.projection import reading_step


def write_norms(constants: Constants, tag: int, steps: Buffer, work: Buffer, out: Buffer) -> None:
    """Feature i is in block i modulo their number. The tag's lowest bit breaks a tie."""
    thresholds = constants[2]
    for block in range(len(thresholds)):
        total = tag & 1
        for i in range(block, len(constants[0]), len(thresholds)):
            total += steps[i] * steps[i]
        put_bits(out, block, 1, int(total > thresholds[block]))


def encode_norms(
    constants: Constants, tag: int, readings: Buffer, work: Buffer, out: Buffer
) -> None:
    centre, gain, steps = constants[0], constants[1], work[0]
    for i in range(len(centre)):
        steps[i] = reading_step(readings[i], centre[i], gain[i])
    write_norms(constants, tag, steps, work, out)
