"""Fields in a payload, a big-endian integer. Positions count from its least significant bit."""

from fewbits.device import Buffer


def put_bits(out: Buffer, position: int, width: int, value: int) -> None:
    """Write `value`, which is below 2^width, into bits that are still zero. At most 55 bits."""
    last = len(out) - 1 - (position >> 3)
    value <<= position & 7
    for i in range(((position & 7) + width + 7) >> 3):
        out[last - i] |= value >> 8 * i & 255


def get_bits(payload: Buffer, position: int, width: int) -> int:
    last = len(payload) - 1 - (position >> 3)
    value = 0
    for i in range(((position & 7) + width + 7) >> 3):
        value |= payload[last - i] << 8 * i
    return value >> (position & 7) & (1 << width) - 1
