"""One id, one key: a signed 64-bit number from the UTF-8 bytes of an id.

A decimal number with no leading zero and at most 18 digits is its own key. Any other id has a
negative key, made of the low 63 bits of its FNV-1a hash. An EUI (12 or 16 hex digits, bare or in
pairs between `-` or `:`) first loses its separators and its upper case.
"""

from fewbits.device import Buffer

FNV_START = 0x4BF29CE484222325
FNV_PRIME = 0x100000001B3
LOW_63 = 0x7FFFFFFFFFFFFFFF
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
    hashed, number, digits = FNV_START, 0, 0
    decimal = text[0] != 48 or len(text) == 1
    for i in range(len(text)):
        char = text[i] | lower
        if eui and (char == 45 or char == 58):
            continue
        hashed = (hashed ^ char) * FNV_PRIME & LOW_63
        if decimal:
            digits += 1
            decimal = 48 <= char <= 57 and digits <= NUMBER_DIGITS
            number = number * 10 + char - 48 if decimal else 0
    return number if decimal else -1 - hashed
