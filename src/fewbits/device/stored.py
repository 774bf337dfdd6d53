"""A spec's tables and names as an exported file holds them, in a fraction of a literal's memory."""

import struct
from array import array
from binascii import a2b_base64

from fewbits.device import Buffer


def unpacked(code: str, text: str) -> Buffer:
    """An array of little-endian integers, from base 64."""
    values, width = array(code), struct.calcsize("<" + code)
    for start in range(0, len(text), 1024):
        piece = a2b_base64(text[start : start + 1024])
        values.extend(array(code, struct.unpack("<" + str(len(piece) // width) + code, piece)))
    return values


class Names:
    """Names in one string, each between two copies of a separator that none of them holds."""

    def __init__(self, text: str) -> None:
        self.text, self.separator = text, text[0]

    def get(self, name: str, unknown: int) -> int:
        at = (
            -1 if self.separator in name else self.text.find(self.separator + name + self.separator)
        )
        return unknown if at < 0 else self.text.count(self.separator, 0, at)

    def __iter__(self) -> Buffer:
        return iter(self.text.split(self.separator)[1:-1])
