"""JSON Lines: one object a line. Every field is read as text, so no type is ever inferred."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import islice
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from streamppm_connectors.errors import InputError, NeedsOption, bad_row, quoted
from streamppm_connectors.forks import check_not_forked
from streamppm_connectors.formats.blocks import Blocks, Lines
from streamppm_connectors.formats.dialect import MOST_COLUMNS
from streamppm_connectors.formats.files import Stretch
from streamppm_connectors.formats.json_tokens import with_numbers_quoted
from streamppm_connectors.formats.records import count_lines
from streamppm_connectors.formats.streams import Stream
from streamppm_connectors.formats.table import Batch, LateColumns, Table, for_compute
from streamppm_connectors.options import NO_TIME, Reading, Selection
from streamppm_connectors.schema.columns import find_column
from streamppm_connectors.schema.header import SAMPLE_ROWS, Header
from streamppm_native.arrays import Ints, text_from

LINES_WITH_NEW_KEYS = 1000  # that are looked at in one block
NOT_AN_OBJECT = "is not a whole JSON object in UTF-8"
WRITE_OBJECTS = "Write one object a line, or give --encoding"


def json_lines_table(
    stretch: Stretch, stream: Stream, start: int, reading: Reading, selection: Selection
) -> Table:
    name, keys = stretch.file.name, _MetKeys()
    check_not_forked("Polars", f"{name}: JSON Lines")
    head = stream.head[start:]
    head = head[: _whole_lines(head, stream.head_is_all).used].strip()
    first_line = head[: re.search(rb"[\r\n]|$", head).start()]  # type: ignore[union-attr]
    exact, hashes, offsets = with_numbers_quoted(head, keys.hashes)
    keys.names |= dict.fromkeys(first_object := _parse(first_line) or {})
    keys.meet(head, hashes, offsets)
    if not (names := list(keys.names)):
        place = f"{name}, line {reading.skip_rows + 1}"
        raise NeedsOption(f"{place}: {quoted(first_line)} {NOT_AN_OBJECT}", WRITE_OBJECTS)
    if len(names) > MOST_COLUMNS or reading.layout == "wide":
        raise InputError(
            f"{name} has a key for each item, it seems. Write one object for each user and item."
        )
    if not stream.head_is_all:  # a key that is asked for may first occur further down
        asked = [key for key in selection.asked_columns if not key.isdecimal() and key != NO_TIME]
        names += [key for key in asked if find_column(names, key) is None]
    blocks = Blocks(stretch, stream, start, _whole_lines)
    if stream.plain:
        blocks.cut()

    @cache
    def first_entries(index: int) -> pa.Array:
        lines = islice(filter(None, exact.splitlines()), SAMPLE_ROWS)
        sound = [line for line in lines if _parse(line) is not None]
        return _columns(_rewritten(sound), [names[index]], reading)[0]

    def read(text: bytes, wanted: list[str]) -> Batch:
        first, bad = blocks.lines + 1, list[int]()
        exact, hashes, offsets = with_numbers_quoted(text, keys.hashes)

        def numbered() -> dict[int, bytes]:
            return {n: line for n, line in enumerate(exact.splitlines(), first) if line.strip()}

        columns = None
        with suppress(pl.exceptions.PolarsError):
            columns = _columns(exact, wanted, reading)
        if columns is None:  # line by line, which is slow, but able to name the line
            lines = numbered()
            faulty = np.array([_parse(line) is None for line in lines.values()])
            bad = np.array(list(lines))[faulty].tolist()
            if bad and reading.bad_rows == "error":
                line = quoted(text.splitlines()[bad[0] - first])
                cause = f"{name}, line {bad[0]}: {line} {NOT_AN_OBJECT}"
                raise bad_row(cause, "Mend the line", faulty, WRITE_OBJECTS)
            sound = [line for line, fault in zip(lines.values(), faulty, strict=True) if not fault]
            columns = _columns(_rewritten(sound), wanted, reading)
        batch = Batch(
            columns,
            lambda row: f"{name}, line {sorted(numbered().keys() - bad)[row]}",
            blocks.done(),
            len(bad),
        )
        if late := keys.meet(text, hashes, offsets):
            places, entries = zip(*late.values(), strict=True)
            header, namer = Header(list(late), lambda n: text_from(entries[n])), blocks.namer()
            batch.late = LateColumns(header, lambda n: namer(places[n]))
        return batch

    def batches(wanted: Sequence[int]) -> Iterator[Batch]:
        keys.names |= dict.fromkeys(names)
        for block in blocks:
            if (text := blocks.text[: block.used]).strip():
                yield read(text, [names[index] for index in wanted])

    lists = frozenset(n for n, key in enumerate(names) if isinstance(first_object.get(key), list))
    header, learned = Header(names, first_entries, lists=lists), dict(stretch.file.learned)
    return Table(name, header, batches, bookmark=blocks.bookmark, learned=learned)


class _MetKeys:
    """The keys that have been met, by name and by hash."""

    def __init__(self) -> None:
        self.names: dict[str, None] = {}
        self.hashes = np.empty(0, np.int64)

    def meet(self, text: bytes, hashes: Ints, offsets: Ints) -> dict[str, tuple[int, str]]:
        """The new keys, each with an offset in its line and its entry there."""
        new: dict[str, tuple[int, str]] = {}
        if not len(hashes) or len(self.names) > MOST_COLUMNS:
            return new
        ends = np.flatnonzero(np.isin(np.frombuffer(text, np.uint8), (10, 13)))
        cuts, lines = np.r_[-1, ends, len(text)], np.searchsorted(ends, offsets)
        for _ in range(LINES_WITH_NEW_KEYS):
            if not len(hashes):
                break
            start, end = int(cuts[lines[0]]) + 1, int(cuts[lines[0] + 1])
            rest = lines != lines[0]
            if (found := _parse(text[start:end])) is not None:
                for key in (key for key in found if key not in self.names):
                    new.setdefault(key, (start, ascii(found[key]).strip("'")))
                self.hashes = np.union1d(self.hashes, hashes[~rest])
                rest = ~np.isin(hashes, hashes[~rest])
            hashes, lines = hashes[rest], lines[rest]
        self.names |= dict.fromkeys(new)
        return new


def _whole_lines(text: bytes, at_end: bool) -> Lines:
    used = len(text) if at_end else max(text.rfind(b"\n"), text.rfind(b"\r")) + 1
    return Lines(used, count_lines(text[:used]))


def _parse(line: bytes) -> dict[str, Any] | None:
    try:
        found = json.loads(line, parse_constant=str)
    except (ValueError, RecursionError):
        return None
    return found if isinstance(found, dict) else None


def _rewritten(sound: list[bytes]) -> bytes:
    """Python takes lines that Polars does not. All go through Polars, so that they read alike."""
    return "\n".join(json.dumps(_parse(line)) for line in sound).encode()


def _columns(text: bytes, keys: list[str], reading: Reading) -> list[pa.Array]:
    def kind(key: str) -> Any:
        opens_list = rb'"%b"\s*:\s*\[' % re.escape(key.encode())
        is_list = reading.layout == "lists" and re.search(opens_list, text)
        return pl.List(pl.String) if is_list else pl.String

    schema = {key: kind(key) for key in keys}
    frame = pl.read_ndjson(text, schema=schema) if text else pl.DataFrame(schema=schema)
    return [for_compute(column.rechunk().to_arrow()) for column in frame]
