"""All randomness: Threefry-2x32 with 20 rounds (Salmon, Moraes, Dror and Shaw, SC 2011).

A device's first coin is its *tag*, which depends on the spec's seed and its id alone. Further coins
are keyed by the tag (its own) or by the seed (shared by the fleet), a purpose and an index.
"""

WORD = 0xFFFFFFFF


def mix_four(x: int, y: int, a: int, b: int, c: int, d: int) -> tuple[int, int]:
    x = (x + y) & WORD
    y = ((y << a & WORD) | y >> (32 - a)) ^ x
    x = (x + y) & WORD
    y = ((y << b & WORD) | y >> (32 - b)) ^ x
    x = (x + y) & WORD
    y = ((y << c & WORD) | y >> (32 - c)) ^ x
    x = (x + y) & WORD
    y = ((y << d & WORD) | y >> (32 - d)) ^ x
    return x, y


def threefry(k0: int, k1: int, x: int, y: int) -> tuple[int, int]:
    """Two 32-bit words from the key (k0, k1) and the counter (x, y)."""
    k2 = k0 ^ k1 ^ 0x1BD11BDA
    x, y = mix_four((x + k0) & WORD, (y + k1) & WORD, 13, 15, 26, 6)
    x, y = mix_four((x + k1) & WORD, (y + k2 + 1) & WORD, 17, 29, 16, 24)
    x, y = mix_four((x + k2) & WORD, (y + k0 + 2) & WORD, 13, 15, 26, 6)
    x, y = mix_four((x + k0) & WORD, (y + k1 + 3) & WORD, 17, 29, 16, 24)
    x, y = mix_four((x + k1) & WORD, (y + k2 + 4) & WORD, 13, 15, 26, 6)
    return (x + k2) & WORD, (y + k0 + 5) & WORD


def words(key: int, purpose: int, index: int) -> tuple[int, int]:
    """Two 32-bit words. `key` is a device's tag or the spec's seed."""
    return threefry(key & WORD, key >> 32, purpose, index)


def coin(key: int, purpose: int, index: int) -> int:
    """A number below 2^63. Take it modulo n for a choice among n."""
    low, high = words(key, purpose, index)
    return (high & 0x7FFFFFFF) << 32 | low


def device_tag(seed: int, key: int) -> int:
    """The first coin of the device with this key."""
    return coin(seed, key & WORD, key >> 32 & WORD)
