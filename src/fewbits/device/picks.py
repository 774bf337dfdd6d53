"""`blocks`: for each block in its run, a device sends one of its events there, or 0 for none.

Counts have no order, so a uniform choice stands for the paper's first event: its law is the same.
"""

from fewbits.device import Buffer, Constants
from fewbits.device.coins import coin
from fewbits.device.groups import count_slots, first_group, is_asker, slot_of, thin_slots
from fewbits.device.payload import put_bits

PICK_COIN = 18


def encode_picks(
    constants: Constants,
    tag: int,
    index: Buffer,
    count: Buffer,
    total: int,
    work: Buffer,
    out: Buffer,
) -> None:
    layout, slots, width = constants
    if is_asker(layout, tag):
        return
    first, held, ranks = first_group(layout, tag), work[0], work[2]
    count_slots(layout, first, slots, index, count, held)
    # A uniform choice among the events that thinning keeps is a uniform choice among them all.
    for slot in range(slots):
        ranks[slot] = coin(tag, PICK_COIN, slot) % held[slot] if held[slot] > 1 else 0
    thin_slots(tag, layout[1], total, slots + 1, held, work[1])
    for entry in range(len(index)):
        slot, place = slot_of(layout, first, slots, index[entry])
        if slot < slots and held[slot] > 0:
            if 0 <= ranks[slot] < count[entry]:
                put_bits(out, slot * width, width, place + 1)
            ranks[slot] -= count[entry]
