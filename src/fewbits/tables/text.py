"""Text files, gzipped or not: delimited tables, JSON Lines and network servers' exports."""

import csv
import gzip
import io
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

import polars as pl

from fewbits.core.errors import InputError
from fewbits.tables import uplinks
from fewbits.tables.header import ROWS_SEARCHED, find_header
from fewbits.tables.options import Options
from fewbits.tables.table import ROW, Table

BLOCK = 1 << 24  # characters
LONGEST_LINE = 1 << 26
REASON = "__reason__"  # why an export's event is no message


@contextmanager
def opened(path: Path, encoding: str | None) -> Iterator[tuple[TextIO, io.BufferedReader]]:
    """The file's text, and the file itself, whose position tells the progress."""
    with path.open("rb") as file:
        data: Any = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
        # This tells UTF-8, -16 and -32 apart. Detectors of older encodings guess wrong on tables.
        found = json.detect_encoding(data.peek(4)[:4])
        try:
            text = io.TextIOWrapper(data, encoding if encoding and found == "utf-8" else found)
        except LookupError:
            raise InputError(f"there is no encoding called {encoding!r}") from None
        yield text, file


class Text(Table):
    def __init__(self, path: Path, name: str, options: Options) -> None:
        super().__init__(path, name, options)
        self.encoding = options.encoding

    def passages(self, skip: int = 0, quoted: bool = False) -> Iterator[tuple[str, float]]:
        """Whole lines, a block at a time. With `quoted`, a block does not end within quotes."""
        size = self.path.stat().st_size
        with opened(self.path, self.encoding) as (text, file):
            for _ in range(skip):
                text.readline()
            while block := text.read(BLOCK):
                lines = [block, text.readline(LONGEST_LINE)]
                if len(lines[1]) == LONGEST_LINE:
                    raise self.error(f"a line is over {LONGEST_LINE >> 20} MiB long")
                quotes = sum(line.count('"') for line in lines if quoted and '"' in line)
                while quotes % 2 and len(lines) < 1000 and (line := text.readline(BLOCK)):
                    lines.append(line)
                    quotes += line.count('"')
                yield "".join(lines), file.tell() / size


class Delimited(Text):
    def __init__(self, path: Path, name: str, options: Options, head: list[str]) -> None:
        super().__init__(path, name, options)
        declared = re.fullmatch(r'"?sep=(.)"?\s*', head[0])
        named = {"tab": "\t", "\\t": "\t", "space": " "}.get(options.separator or "")
        self.separator: str = (
            named or options.separator or (declared[1] if declared else _sniff(head))
        )
        if len(self.separator.encode()) != 1:
            raise InputError(
                f'a separator is one character, "tab" or "space", not {self.separator!r}'
            )
        lines = ["\n", *head[1:]] if declared else head
        reader = self._reader("".join(lines), strict=False)
        rows = [(row, reader.line_num) for row in self._checked(reader, 0)]
        self.columns, skip, self.headed = find_header(
            [r for r, _ in rows], options.header_row, name
        )
        self.skip = rows[skip - 1][1] if skip else 0
        self.padded = self.separator == " " or any(f'{self.separator} "' in line for line in head)

    def blocks(
        self, columns: list[str], span: range | None
    ) -> Iterator[tuple[pl.DataFrame, float]]:
        row = self.skip + 1
        for block, done in self.passages(self.skip, quoted=True):
            frame = self._cells(block, row).with_row_index(ROW).cast({ROW: pl.Int64})
            yield without_blanks(frame.with_columns(pl.col(ROW) + row)), done
            row += frame.height

    def _cells(self, block: str, row: int) -> pl.DataFrame:
        schema = dict.fromkeys(self.columns, pl.String)
        if not self.padded:
            try:
                return pl.read_csv(
                    block.encode(),
                    has_header=False,
                    separator=self.separator,
                    schema=schema,
                    missing_columns="insert",
                )
            except pl.exceptions.PolarsError:
                pass  # the slower reader takes stray quotes and separators, and can name a row
        rows: list[list[str]] = []
        width = len(schema)
        for cells in self._checked(self._reader(block, strict=True), row - 1):
            if any(cell.strip() for cell in cells[width:]):
                raise InputError(
                    f"{self.name}, row {row + len(rows):,}: {len(cells)} cells for {width} "
                    f"columns. Quote a cell that holds {self.separator!r}, or give --separator "
                    "or --header-row"
                )
            rows.append(cells[:width] + [""] * (width - len(cells)))
        return pl.DataFrame(rows, schema, orient="row")

    def _reader(self, text: str, strict: bool) -> Any:
        lines: Iterator[str] = io.StringIO(text)
        if self.separator == " ":
            lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
        else:
            lines = (line.rstrip(" \n") + "\n" for line in lines)
        return csv.reader(lines, delimiter=self.separator, skipinitialspace=True, strict=strict)

    def _checked(self, reader: Any, before: int) -> Iterator[list[str]]:
        line = before + 1
        try:
            for cells in reader:
                yield cells
                line = before + reader.line_num + 1
        except csv.Error as error:
            raise InputError(f"{self.name}, row {line:,}: {error}; is a quote left open?") from None


def without_blanks(frame: pl.DataFrame) -> pl.DataFrame:
    """A frame of text cells without its empty rows."""
    suspects = frame
    for column in frame.drop(ROW).columns:
        cells = suspects[column]
        suspects = suspects.filter(cells.is_null() | (cells.str.strip_chars() == ""))
        if suspects.is_empty():
            return frame
    return frame.join(suspects.select(ROW), on=ROW, how="anti", maintain_order="left")


def _sniff(head: list[str]) -> str:
    lines = [line for line in head if line.strip() and not line.startswith("#")] or head
    first, rest = lines[0].strip(), lines[1:]
    if re.fullmatch(r"[A-Za-z_][\w.]*(,[\w.]+)+", first):  # the sniffer is slow to import
        return ","
    from clevercsv import Detector

    dialect = Detector().detect("".join(lines)[: 1 << 16], delimiters=list(",;\t| "))
    separator = dialect.delimiter if dialect else ""
    if separator == " ":  # one name above labels that hold spaces, or commas followed by spaces
        return "," if "," in first or len(first.split()) == 1 else " "
    if (
        separator in ("", ",")
        and "," not in first
        and all(re.fullmatch(r"-?\d*,?\d*\s*", line) for line in rest)
    ):
        return "\t"  # one column, perhaps with decimal commas
    return separator or ","


class JsonLines(Text):
    """One object a line, or one array of objects, which is read whole."""

    def __init__(self, path: Path, name: str, options: Options, head: list[str]) -> None:
        super().__init__(path, name, options)
        self.array = "".join(head).lstrip().startswith("[")
        self.columns = self._keys()

    def _keys(self) -> tuple[str, ...]:
        keys: dict[str, Any] = {}
        for block, _ in self.lines():  # a key may first appear on the last line
            if block.strip():
                keys |= pl.scan_ndjson(block.encode(), infer_schema_length=None).collect_schema()
        return tuple(keys)

    def lines(self) -> Iterator[tuple[str, float]]:
        if self.array:
            with opened(self.path, self.encoding) as (text, _):
                yield "\n".join(map(json.dumps, json.load(text))), 1.0
        else:
            yield from self.passages()

    def blocks(
        self, columns: list[str], span: range | None
    ) -> Iterator[tuple[pl.DataFrame, float]]:
        row = 1
        for block, done in self.lines():
            if block.strip():
                frame = self._records(block)
                yield frame.with_columns(pl.int_range(row, row + frame.height).alias(ROW)), done
                row += frame.height

    def _records(self, block: str) -> pl.DataFrame:
        return pl.read_ndjson(block.encode(), schema=dict.fromkeys(self.columns, pl.String))


class Export(JsonLines):
    """Saved events of The Things Stack or ChirpStack."""

    def _keys(self) -> tuple[str, ...]:
        return "device", "payload", "time", "port", REASON

    def _records(self, block: str) -> pl.DataFrame:
        rows: list[tuple[Any, ...]] = []
        for line in filter(str.strip, block.split("\n")):
            try:
                uplink = uplinks.parse(json.loads(line))
                rows.append((uplink.device, uplink.payload, uplink.time, uplink.port, None))
            except (ValueError, RecursionError) as error:
                rows.append((None, None, None, None, getattr(error, "reason", uplinks.MALFORMED)))
        types = (pl.String, pl.Binary, pl.Float64, pl.Int64, pl.String)
        return pl.DataFrame(rows, dict(zip(self._keys(), types, strict=True)), orient="row")


def text_table(path: Path, name: str, options: Options) -> Table:
    with opened(path, options.encoding) as (text, _):
        lines = iter(lambda: text.readline(LONGEST_LINE), "")
        head = list(islice(lines, ROWS_SEARCHED + (options.header_row or 0)))
    start = "".join(head).lstrip()
    if not start:
        return Table(path, name, options)
    if not re.match(r'(\[\s*)?\{\s*["}]|\[\s*\]', start):
        return Delimited(path, name, options, head)
    if re.search(r'"fewbits"\s*:\s*"(spec|tally)"', start):
        return Saved(path, name, options)
    exported = re.search(r'"(end_device_ids|deviceInfo)"\s*:', start)
    return (Export if exported else JsonLines)(path, name, options, head)


class Saved(Table):
    """A tally or a spec, which has no rows."""
