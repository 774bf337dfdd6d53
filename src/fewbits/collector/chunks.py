"""A round's raw messages: an append-only log, stored column-wise in chunks.

A row a message would cost about a microsecond each way. In chunks a million messages are a few
thousand rows at most, however slowly they came. Repeats are kept, and settled when they are read.
"""

import sqlite3
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np

from fewbits.collector.database import Database, Round, StorageError
from fewbits.core.arrays import Array

PACK = 512  # messages; the small chunks at a round's end are joined once they hold so many
READ = 1 << 16  # messages in one query
INT64 = np.dtype("<i8")


class Block(NamedTuple):
    """Messages as columns."""

    keys: Array
    times: Array
    payloads: Array

    @classmethod
    def joined(cls, blocks: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*blocks, strict=True)))

    def take(self, rows: Array | slice) -> "Block":
        """The rows in a slice, or with these numbers."""
        if isinstance(rows, slice):
            return Block(*(column[rows] for column in self))
        return Block(*(column.take(rows, axis=0) for column in self))


def append(writer: sqlite3.Connection, round: Round, block: Block, devices: Sequence[str]) -> None:
    columns = [
        block.keys.astype(INT64).tobytes(),
        block.times.astype(INT64).tobytes(),
        block.payloads.tobytes(),
        ("\0".join(devices) + "\0").encode(),
    ]
    position, end, packed = round.messages, round.messages + len(devices), round.packed
    if end - packed >= PACK:
        tail, where = "FROM chunks WHERE round = ? AND position >= ?", (round.id, packed)
        select = f"SELECT keys, times, payloads, devices {tail} ORDER BY position"
        loose = writer.execute(select, where).fetchall()
        writer.execute(f"DELETE {tail}", where)
        columns = [b"".join(parts) for parts in zip(*loose, columns, strict=True)]
        position, packed = packed, end
    writer.execute("INSERT INTO chunks VALUES (?, ?, ?, ?, ?, ?)", (round.id, position, *columns))
    update = "UPDATE rounds SET messages = ?, packed = ? WHERE id = ?"
    writer.execute(update, (end, packed, round.id))


def read(
    database: Database, round: Round, start: int, stop: int, *, ids: bool = False
) -> Iterator[tuple[Block, list[str]]]:
    """The messages at positions from `start` up to `stop`, with their devices' ids if asked."""
    length = database.spec(round.spec).length
    sql = f"""
        SELECT position, keys, times, payloads, {"devices" if ids else "x''"} FROM chunks
        WHERE round = ?1 AND position < ?3 AND position >= (
            SELECT max(position) FROM chunks WHERE round = ?1 AND position <= ?2
        ) ORDER BY position"""
    while start < stop:
        found = database.query(sql, round.id, start, min(stop, start + READ))
        positions, *columns = zip(*(found or [(0, b"", b"", b"", b"")]), strict=True)
        keys, times, payloads, devices = map(b"".join, columns)
        first, count = positions[0], len(keys) // 8
        if first + count <= start or (len(times), len(payloads)) != (8 * count, length * count):
            raise StorageError(f"{database.path} is damaged: round {round.name!r} lacks messages")
        block = Block(
            np.frombuffer(keys, INT64),
            np.frombuffer(times, INT64),
            np.frombuffer(payloads, np.uint8).reshape(-1, length),
        )
        rows = slice(start - first, min(stop - first, count))
        yield block.take(rows), devices.decode().split("\0")[rows] if ids else []
        start = first + rows.stop
