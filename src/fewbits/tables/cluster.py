"""The same partitions on Dask. Every task is pure, so a lost worker's are simply run again."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from operator import getitem
from typing import Any, TypeVar

import polars as pl

from fewbits.core.compiled import CORES
from fewbits.core.errors import InputError
from fewbits.tables.options import Options
from fewbits.tables.partitions import BUCKETS, divided, joined
from fewbits.tables.rows import Counts, Frames, Piece

T = TypeVar("T")
GROWTH = 4  # from a file's bytes to its rows' in memory, roughly


def on_cluster(
    work: list[Piece], reduce: Callable[[Frames], T], options: Options, counts: Counts
) -> Iterator[T]:
    with ExitStack() as stack:
        client = _client(options.scheduler, stack)
        from distributed import KilledWorker

        wanted = GROWTH * sum(piece.bytes for piece in work) / (options.memory * 2**20)
        wanted = max(wanted, sum(client.nthreads().values()), 2)
        parts = min(BUCKETS, 1 << (int(wanted) - 1).bit_length())
        # Not "pure" to Dask, which would take a rewritten file for the one that it had read.
        scans = [client.submit(_scan, piece, parts, pure=False) for piece in work]
        seen = [client.submit(getitem, scan, parts) for scan in scans]
        results = [
            client.submit(_reduce, reduce, *(client.submit(getitem, scan, i) for scan in scans))
            for i in range(parts)
        ]
        del scans
        stack.callback(lambda: client.cancel(seen + results))
        try:
            for done, future in enumerate(seen, 1):
                counts.update(future.result())
                options.progress("Reading", done / len(seen))
            while results:
                yield from results.pop(0).result()
                options.progress("Combining", 1 - len(results) / parts)
        except KilledWorker:
            raise InputError(
                "one task killed several workers, most likely for want of memory: "
                "split large text files, or lower --memory"
            ) from None


def _client(scheduler: Any, stack: ExitStack) -> Any:
    try:
        from distributed import Client, LocalCluster
    except ImportError:
        raise InputError(
            "--scheduler needs Dask: install fewbits with the extra [cluster]"
        ) from None
    if scheduler == "local":
        workers = max(2, CORES // 2)
        scheduler = stack.enter_context(
            LocalCluster(
                n_workers=workers, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
            )
        )
    if isinstance(scheduler, Client):
        return scheduler
    try:
        return stack.enter_context(Client(scheduler, timeout=10, set_as_default=False))
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {scheduler}: {error}") from None


def _scan(piece: Piece, parts: int) -> list[Any]:
    """Each partition's frames as bytes, which Dask can weigh and spill, and last the counts."""
    found: list[list[list[bytes]]] = [[] for _ in range(parts)]
    counts: Counts = Counter()
    for frame, seen, _ in piece.frames():
        for part, frames in zip(
            found, divided(piece.source.split(frame, seen), parts), strict=True
        ):
            part.append([kind.write_ipc_stream(None).getvalue() for kind in frames])
        counts.update(seen)
    return [*found, counts]


def _reduce(reduce: Callable[[Frames], T], *scans: list[list[bytes]]) -> list[T]:
    chunks = [tuple(map(pl.read_ipc_stream, chunk)) for scan in scans for chunk in scan]
    return [reduce(joined(chunks))] if chunks else []
