"""One id, one key: a signed 64-bit number from the UTF-8 bytes of an id.

A decimal number with no leading zero and at most 18 digits is its own key. Any other id has a
negative key, made of the low 63 bits of its FNV-1a hash. An EUI (12 or 16 hex digits, bare or in
pairs between `-` or `:`) first loses its separators and its upper case.
"""

from fewbits.device import Buffer

NUMBER_DIGITS = 18


def is_eui(text: Buffer) -> bool:
    size = len(text)
    paired = size == 17 or size == 23
    if not (paired or size == 12 or size == 16):
        return False
    for i in range(size):
        char = text[i]
        if paired and i % 3 == 2:
            if char != 45 and char != 58:
                return False
        elif not ((char >= 48) & (char <= 57) | (char | 32 >= 97) & (char | 32 <= 102)):
            return False
    return True


def device_key(text: Buffer) -> int:
    eui = is_eui(text)
    lower = 32 if eui else 0
    high, low, number, digits = 0x4BF29CE4, 0x84222325, 0, 0
    decimal = text[0] != 48 or len(text) == 1
    for i in range(len(text)):
        char = text[i] | lower
        if eui and (char == 45 or char == 58):
            continue
        low ^= char  # then multiply by 2^40 + 0x1B3, in halves so that nothing overflows
        high = (high * 0x1B3 + (low << 8) + (low * 0x1B3 >> 32)) & 0x7FFFFFFF
        low = low * 0x1B3 & 0xFFFFFFFF
        if decimal:
            digits += 1
            decimal = 48 <= char <= 57 and digits <= NUMBER_DIGITS
            number = number * 10 + char - 48 if decimal else 0
    return number if decimal else -1 - (high << 32 | low)
