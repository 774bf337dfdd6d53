"""A round's tally, brought up to date from where it was last saved.

Sums are integers, so new messages are taken in exactly: subtract the tally of what their devices
sent before, and add the tally of all that they have sent now.
"""

import io
import threading
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fewbits import __version__
from fewbits.collector import chunks
from fewbits.collector.chunks import Block
from fewbits.collector.database import Database, Round, StorageError
from fewbits.core.arrays import Array
from fewbits.core.documents import PathLike
from fewbits.core.messages import CONFLICT
from fewbits.core.spec import Spec
from fewbits.core.tally import SKETCH, Tally, tally_keys

STEP = 1 << 18  # new messages taken in at once, which bounds memory
WORTH_SAVING = 2000  # messages
_FILTER_BITS = 23
_ODD = np.uint64(0x9E3779B97F4A7C15)
_locks: defaultdict[tuple[object, int], threading.Lock] = defaultdict(threading.Lock)


class Summary(NamedTuple):
    position: int  # how many of the round's messages it covers
    distinct: int  # pairs of device and payload among them
    tally: Tally

    @property
    def tied(self) -> int:
        """Devices that do not count, having sent different payloads at their earliest time."""
        return self.tally.set_aside.get(CONFLICT, 0)

    @property
    def repeats(self) -> int:
        return self.position - self.distinct

    @property
    def conflicts(self) -> int:
        """Payloads beyond each device's first."""
        return self.distinct - self.tally.devices - self.tied


def summary(database: Database, spec: Spec[Any], name: str) -> tuple[Round, Summary]:
    """The round as it stands, and the summary of all its messages that count."""
    with _locks[database.path, database.round(spec.fingerprint, name).id]:
        round = database.round(spec.fingerprint, name)  # it may have grown during the wait
        current = saved = _load(database, spec, round)
        while current.position < round.counted:
            current = _advance(database, round, current)
        if current is not saved and database.writable and current.position >= WORTH_SAVING:
            _save(database, round, current)
    return round, current


class ClosedRounds(Mapping[str, Tally]):
    """Tallies by round, oldest first, each read when it is asked for.

    Attributes:
        left_out: The names of the rounds that are missing here because they are open.
    """

    def __init__(self, database: Database, spec: Spec[Any], provisional: bool) -> None:
        self._database, self.spec = database, spec
        rounds = database.rounds(spec.fingerprint)
        self._names = [round.name for round in rounds if round.closed or provisional]
        self.left_out = [round.name for round in rounds if not (round.closed or provisional)]

    def __getitem__(self, name: str) -> Tally:
        if name not in self._names:
            raise KeyError(name)
        return summary(self._database, self.spec, name)[1].tally

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


def load_rounds(
    path: PathLike, spec: str | None = None, *, provisional: bool = False
) -> ClosedRounds:
    """The closed rounds of a collector's database, as a mapping from names to tallies.

    Args:
        path: The database, which is only read. The collector may be running.
        spec: A spec's name or fingerprint, if it holds several.
        provisional: Take the open rounds too.
    """
    database = Database(path)
    return ClosedRounds(database, database.spec(spec), provisional)


def _advance(database: Database, round: Round, old: Summary) -> Summary:
    spec, stop = old.tally.spec, min(round.counted, old.position + STEP)
    new = Block.joined([block for block, _ in chunks.read(database, round, old.position, stop)])
    earlier = _sent_before(database, round, old.position, new)
    gone, come = _of(spec, earlier), _of(spec, Block.joined([earlier, new]))
    devices = old.tally.devices - gone.tally.devices + come.tally.devices
    sums = {
        key: s - gone.tally.sums[key] + come.tally.sums[key] for key, s in old.tally.sums.items()
    }
    sketch = np.union1d(np.setdiff1d(old.tally.sketch, gone.tally.sketch), come.tally.sketch)
    counts = (stop, old.distinct - gone.distinct + come.distinct, old.tied - gone.tied + come.tied)
    return _assembled(Tally(spec, devices, sums, sketch[:SKETCH]), *counts)


def _assembled(tally: Tally, position: int, distinct: int, tied: int) -> Summary:
    repeats, set_aside = position - tally.devices - tied, {CONFLICT: tied} if tied else {}
    return Summary(position, distinct, replace(tally, repeats=repeats, set_aside=set_aside))


def _sent_before(database: Database, round: Round, position: int, new: Block) -> Block:
    """The earlier messages of these devices, and of a few others, which cancel out."""

    def places(keys: Array) -> Array:
        return (keys.view(np.uint64) * _ODD >> np.uint64(64 - _FILTER_BITS)).view(np.int64)

    wanted = np.zeros(1 << _FILTER_BITS, np.bool_)
    wanted[places(new.keys)] = True
    found, room = [new.take(slice(0))], 2 * STEP
    for block, _ in chunks.read(database, round, 0, position):
        found.append(block.take(np.flatnonzero(wanted[places(block.keys)])))
        if sum(len(part.keys) for part in found) > room:  # replayed many times over
            found = [_earliest_copies(Block.joined(found))]
            room = 2 * max(STEP, len(found[0].keys))
    return Block.joined(found)


def _earliest_copies(block: Block) -> Block:
    order = np.argsort(block.times, kind="stable")
    return block.take(order[np.unique(_pairs(block)[order], return_index=True)[1]])


def _pairs(block: Block) -> Array:
    """A 64-bit hash of each message's device and payload."""
    count, length = block.payloads.shape
    words = np.zeros((count, (length + 7) // 8), np.uint64)
    words.view(np.uint8)[:, :length] = block.payloads
    hashed = block.keys.astype(np.uint64)
    for column in words.T:
        for _ in range(2):
            hashed *= _ODD
            hashed ^= hashed >> np.uint64(32)
        hashed += column
    return hashed


def _of(spec: Spec[Any], block: Block) -> Summary:
    tally = tally_keys(spec, block.keys, block.payloads, block.times.astype(np.float64))
    distinct = len(block.keys)
    if tally.repeats:
        distinct = 1 + int(np.count_nonzero(np.diff(np.sort(_pairs(block)))))
    return Summary(len(block.keys), distinct, tally)


def _load(database: Database, spec: Spec[Any], round: Round) -> Summary:
    sql = (
        "SELECT position, content FROM summaries WHERE round = ? AND release = ? AND position <= ?"
    )
    for position, content in database.query(sql, round.id, __version__, round.counted):
        arrays = dict(np.load(io.BytesIO(content)))
        devices, distinct, tied = arrays.pop(".counts").tolist()
        sketch = arrays.pop(".sketch")
        return _assembled(Tally(spec, devices, arrays, sketch), position, distinct, tied)
    nothing = np.empty(0, np.int64)
    return _of(spec, Block(nothing, nothing, np.empty((0, spec.length), np.uint8)))


def _save(database: Database, round: Round, summary: Summary) -> None:
    tally, content = summary.tally, io.BytesIO()
    counts = np.array([tally.devices, summary.distinct, summary.tied])
    arrays: dict[str, Any] = {".counts": counts, ".sketch": tally.sketch, **tally.sums}
    np.savez(content, **arrays)
    with suppress(StorageError), database.writing() as writer:  # results outlive a full disk
        row = (round.id, __version__, summary.position, content.getvalue())
        writer.execute("REPLACE INTO summaries VALUES (?, ?, ?, ?)", row)
