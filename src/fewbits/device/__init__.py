"""What runs on a device: ids, coins and one encoder a protocol.

The same functions run on CPython, are compiled by Numba for batches, and are written out by
`fewbits export` for MicroPython. So they keep to what all three share:

- Only integers, floats, tuples, indexing and `len` of buffers, and calls of one another by name.
  No slices, methods, keyword arguments or modules. Top-level names are unique across this folder.
- Encoders allocate nothing. Scratch space comes in as `work`, rows of integers in no known state.
  `out` is the payload, zeroed.
- Every integer fits in a signed 64-bit word. Compiled, an overflow is undefined, even if masked.

`entry` and `stored` are the exceptions: they are a device's front door, and are never compiled.
"""

from typing import Any, TypeAlias

# A list or `array.array` on a device, and a NumPy array in a batch.
Buffer: TypeAlias = Any
# A spec's numbers and tables, in the order in which the encoder unpacks them.
Constants: TypeAlias = tuple[Any, ...]
