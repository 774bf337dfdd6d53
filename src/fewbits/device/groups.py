"""What the i.i.d. protocols share: a device counts `events` of its events in a run of groups.

A group is one category or a block of them. The `layout` is `size, events, block, stride, groups,
starts, askers`: a run begins at one of the first `starts` groups, and `askers` devices in 256
answer questions on their counts, while the others pick events.
"""

from fewbits.device import Buffer
from fewbits.device.coins import coin

THINNING_COIN = 17


def is_asker(layout: Buffer, tag: int) -> bool:
    return tag >> 55 < layout[6]


def first_group(layout: Buffer, tag: int) -> int:
    return tag % layout[5]


def slot_of(layout: Buffer, first: int, slots: int, category: int) -> tuple[int, int]:
    """How far along the run a category's group is (`slots` if off it), and its place there."""
    block = layout[2]
    if block == 1:
        return min(category - first + layout[4] * (category < first), slots), 0
    along = category * layout[3] % layout[0] - first * block
    along += layout[4] * block * (along < 0)
    return (along // block, along % block) if along < slots * block else (slots, 0)


def count_slots(
    layout: Buffer, first: int, slots: int, index: Buffer, count: Buffer, held: Buffer
) -> None:
    """Count the events of each group in the run, and after them those of all other groups."""
    for slot in range(slots + 1):
        held[slot] = 0
    for entry in range(len(index)):
        held[slot_of(layout, first, slots, index[entry])[0]] += count[entry]


def thin_slots(tag: int, events: int, total: int, leaves: int, held: Buffer, tree: Buffer) -> None:
    """Keep `events` of `total` events, drawn without replacement so that they are still i.i.d."""
    if total == events:
        return
    for node in range(2 * leaves - 1, 0, -1):
        tree[node] = held[node - leaves] if node >= leaves else tree[2 * node] + tree[2 * node + 1]
    draws = min(events, total - events)  # those to keep or those to drop, whichever are fewer
    for draw in range(draws):
        rank, node = coin(tag, THINNING_COIN, draw) % (total - draw), 1
        while node < leaves:
            left = tree[2 * node]
            right = rank >= left
            rank -= left * right
            node = 2 * node + right
            tree[node] -= 1
    for leaf in range(leaves):
        left = tree[leaves + leaf]
        held[leaf] = held[leaf] - left if draws == events else left
