"""A device's front door: check its id and data, then run the spec's encoders.

A *program* is `(seed, bits, size, names, stages)`. `names` maps names, in order, to positions, or
is None. Each stage is `(encoder, constants, lengths)`, those being of the rows of its scratch
space, and writes its own fields of the payload. One that returns True has finished it.
"""

from array import array
from typing import Any

from fewbits.device.coins import device_tag
from fewbits.device.ids import device_key

MOST_EVENTS = 1 << 40
INFINITY = float("inf")


def id_text(device: Any) -> str:
    if isinstance(device, bool) or not isinstance(device, (int, str)):
        raise ValueError("a device id is text or a whole number, not " + repr(device))
    if device == "" or "\0" in str(device):
        raise ValueError("a device id is empty or holds a NUL character")
    return str(device)


def run_stages(program: Any, device: Any, data: tuple[Any, ...] | None) -> bytes | None:
    seed, bits, _, _, stages = program
    tag = device_tag(seed, device_key(id_text(device).encode()))
    if data is None:
        return None
    out = bytearray((bits + 7) // 8)
    for encoder, constants, lengths in stages:
        work = [[0] * length for length in lengths]
        if encoder(*((constants, tag) + data + (work, out))):  # noqa: RUF005 (MicroPython)
            break
    return bytes(out)


def category_position(name: Any, size: int, names: Any) -> int:
    if names is not None:
        return names.get(str(name), size - 1)
    if not (str(name).isdigit() and int(name) < size):
        raise ValueError("categories are 0 to " + str(size - 1) + ", not " + repr(name))
    return int(name)


def whole_count(value: Any) -> int:
    if value is None or isinstance(value, str) or not 0 <= value < INFINITY or value % 1:
        raise ValueError("a count is a whole number, zero or more, not " + repr(value))
    return int(value)


def encode_counts(program: Any, fewest: int, device: Any, data: Any) -> bytes | None:
    """The payload for a vector of counts or a dict of them; None with under `fewest` events."""
    _, _, size, names, _ = program
    if isinstance(data, dict):
        held: dict[int, int] = {}
        for name in data:
            if name == "device" and (names is None or names.get(name, -1) < 0):
                continue  # a record's id, not an unknown category
            position = category_position(name, size, names)
            held[position] = held.get(position, 0) + whole_count(data[name])
        index, data = array("i", sorted(position for position in held if held[position])), held
    elif len(data) == size or (names is not None and len(data) == size - 1):
        index = array("i", (position for position, value in enumerate(data) if value != 0))
    else:
        raise ValueError("expected " + str(size) + " counts, got " + str(len(data)))
    total = sum(whole_count(data[position]) for position in index)
    if total > MOST_EVENTS:
        raise ValueError("a device holds at most 2^40 events, not " + str(total))
    # Narrow arrays, since a small heap has few places that a long list fits.
    count = array("H" if total < 1 << 16 else "q", (int(data[position]) for position in index))
    return run_stages(program, device, (index, count, total) if total >= fewest else None)


def encode_readings(program: Any, device: Any, data: Any) -> bytes | None:
    """The payload for a vector of readings or a dict of them; None if one is missing."""
    _, _, size, names, _ = program
    if isinstance(data, dict):
        named = {str(name): data[name] for name in data}
        order = map(str, range(size)) if names is None else names
        data = []
        for name in order:
            if name not in named:
                raise ValueError("no reading of the feature " + repr(name))
            data.append(named[name])
    if len(data) != size:
        raise ValueError("expected " + str(size) + " readings, got " + str(len(data)))
    readings = [INFINITY if value is None else float(value) for value in data]
    whole = all(abs(value) < INFINITY for value in readings)
    return run_stages(program, device, (readings,) if whole else None)
