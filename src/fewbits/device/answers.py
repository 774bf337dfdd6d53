"""`binomial` and `waves`: for each group in its run, a device answers one question on its count.

The functions of a count have no branch on it, so the decoder runs them on arrays of counts.
"""

from fewbits.device import Buffer, Constants
from fewbits.device.coins import coin
from fewbits.device.groups import count_slots, first_group, is_asker, thin_slots
from fewbits.device.payload import put_bits

QUESTION_COIN = 16
QUESTIONS_A_COIN = 7

# The kinds of question. All but the last are from Appendix A of Acharya et al. (2021).
ASK_GRAY = 0
ASK_EVEN_I = 1
ASK_EVEN_J = 2
ASK_SOME = 3
ASK_NOT_ALL = 4
ASK_WAVE = 5


def whole_root(value: Buffer) -> Buffer:
    """⌊√value⌋, for a value below 2^32."""
    root = 0
    for i in range(16):
        trial = root + (32768 >> i)
        root = root + (32768 >> i) * (trial * trial <= value)
    return root


def arc_from_end(halves: Buffer, events: int) -> Buffer:
    """About 64·√m·arcsin √(z/m) for z = halves/2 ≤ m/2, whose standard deviation is 32."""
    root = whole_root(halves << 11)
    return root + root * root * root // (events << 14)


def arc_of(count: Buffer, events: int, span: int) -> Buffer:
    """`span` is the whole arc, from 0 to `events`."""
    upper = 2 * count > events
    arc = arc_from_end(2 * (count + upper * (events - 2 * count)), events)
    return arc + upper * (span - 2 * arc)


def answer_to(kind: int, a: int, b: int, count: Buffer, events: int, span: int) -> Buffer:
    """A number whose lowest bits are the answer."""
    if kind == ASK_WAVE:  # a is the width of a step, and b its phase
        return (arc_of(count, events, span) + b) // a
    if kind == ASK_GRAY:  # Definition A.1: g_a(count / events)
        return ((count << a) // events + 1) >> 1
    if kind == ASK_SOME:
        return 1 * (count > 0)
    if kind == ASK_NOT_ALL:
        return 1 * (count < events)
    # Equation 8, with C_I = a and r = b. The nearer end's count lies in the interval I_{i+1}.
    upper = 2 * count > events
    near = count + upper * (events - 2 * count)
    i = whole_root(near // a)
    i = i - (i >= b) * (i + 1 - b)
    if kind == ASK_EVEN_I:
        return i + upper
    end = 2 * a * (i + 1) * (i + 1)
    end = end + (i + 1 == b) * (events - end)
    return i + (4 * near >= 2 * a * i * i + end)


def next_lots(tag: int, slot: int, lots: int) -> int:
    """The lowest byte of this chooses the slot's question. `lots` is the slot before's."""
    if slot % QUESTIONS_A_COIN:
        return lots >> 8
    return coin(tag, QUESTION_COIN, slot // QUESTIONS_A_COIN)


def encode_answers(
    constants: Constants,
    tag: int,
    index: Buffer,
    count: Buffer,
    total: int,
    work: Buffer,
    out: Buffer,
) -> None:
    layout, slots, width, span, schedule, questions, known, known_counts = constants
    if not is_asker(layout, tag):
        return
    events, held, lots = layout[1], work[0], 0
    count_slots(layout, first_group(layout, tag), slots, index, count, held)
    thin_slots(tag, events, total, slots + 1, held, work[1])
    for slot in range(slots):
        lots = next_lots(tag, slot, lots)
        row = schedule[lots & 255]
        if held[slot] < known_counts:  # a batch looks these up; a device has no room for that
            value = known[row * known_counts + held[slot]]
        else:
            kind, a, b = questions[3 * row], questions[3 * row + 1], questions[3 * row + 2]
            value = answer_to(kind, a, b, held[slot], events, span)
        put_bits(out, slot * width, width, value & (1 << width) - 1)
