"""`sample`: a systematic sample of a device's events, sent as its rank among all multisets.

A sorted sequence v₁ ≤ v₂ ≤ … has the rank Σ M(vᵢ, i), where M(c, i) counts the multisets of i out
of c things. The sequence is the sample itself or, if that would be longer, its running counts.
"""

from fewbits.device import Buffer, Constants
from fewbits.device.payload import put_bits

LIMB = 48


def add_multisets(rank: Buffer, c: int, i: int, table: Buffer, span: int) -> None:
    """Add M(c, i) to a number in limbs, leaving the carries for later.

    A batch looks it up, since Numba has no long integers. A device has no room for the table.
    """
    if c == 0:
        return
    if i >= c:
        c, i = i + 1, c - 1
    if span:
        for limb in range(len(rank)):
            rank[limb] += table[(i * span + c) * len(rank) + limb]
    else:
        value = 1
        for j in range(i):
            value = value * (c + j) // (j + 1)
        rank[0] += value


def encode_multiset(
    constants: Constants,
    tag: int,
    index: Buffer,
    count: Buffer,
    total: int,
    work: Buffer,
    out: Buffer,
) -> None:
    size, bits, draws, exact, table, span = constants
    rank = work[0]
    for limb in range(len(rank)):
        rank[limb] = 0
    taken = draws
    if total <= exact:  # whole histograms follow the samples, the shortest first
        taken = total
        add_multisets(rank, size, draws, table, span)
        add_multisets(rank, size + 1, total - 1, table, span)
        rank[0] -= 1
    position, done = tag % total if taken != total else 0, 0  # a whole histogram needs no dither
    if draws < size:
        for entry in range(len(index)):
            position += count[entry] * taken
            while position >= total:
                position -= total
                done += 1
                add_multisets(rank, index[entry], done, table, span)
    else:
        entry = 0
        for category in range(size - 1):
            if entry < len(index) and index[entry] == category:
                position += count[entry] * taken
                done = position // total
                entry += 1
            add_multisets(rank, done, category + 1, table, span)
    carry = 0
    for limb in range(len(rank)):
        carry += rank[limb]
        put_bits(out, limb * LIMB, min(LIMB, bits - limb * LIMB), carry & (1 << LIMB) - 1)
        carry >>= LIMB
