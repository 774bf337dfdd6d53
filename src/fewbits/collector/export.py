"""A round's raw messages as a message file."""

import csv
import io
from collections.abc import Iterator
from itertools import repeat

import numpy as np

from fewbits.collector import chunks
from fewbits.collector.database import Database, Round


def csv_parts(database: Database, round: Round, late: bool) -> Iterator[str]:
    """Every message that counts, repeats too, in order of arrival."""
    yield "device,payload,spec,time\n"
    stop = round.messages if late else round.counted
    for block, devices in chunks.read(database, round, 0, stop, ids=True):
        payloads = block.payloads.tobytes().hex(" ", block.payloads.shape[1]).split()
        times = np.datetime_as_string(block.times.astype("datetime64[us]"), timezone="UTC")
        text = io.StringIO()
        rows = zip(devices, payloads, repeat(round.spec), times.tolist(), strict=False)
        csv.writer(text, lineterminator="\n").writerows(rows)
        yield text.getvalue()
