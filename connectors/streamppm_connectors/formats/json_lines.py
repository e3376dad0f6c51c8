"""JSON Lines: one object a line. Every field is read as text, so no type is ever inferred."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import polars as pl

from streamppm_connectors.errors import InputError, quoted
from streamppm_connectors.formats.blocks import Blocks, Lines
from streamppm_connectors.formats.files import Stretch
from streamppm_connectors.formats.records import count_lines
from streamppm_connectors.formats.streams import Stream
from streamppm_connectors.formats.table import Batch, Table
from streamppm_connectors.options import Reading
from streamppm_connectors.schema.columns import Header

INEXACT_AS_FLOAT = re.compile(rb"\.(?<=\d{16}\.)")


def _whole_lines(text: bytes, at_end: bool) -> Lines:
    used = len(text) if at_end else max(text.rfind(b"\n"), text.rfind(b"\r")) + 1
    return Lines(used, count_lines(text[:used]))


def _parse(line: bytes) -> dict[str, Any] | None:
    try:
        found = json.loads(line, parse_int=str, parse_float=str, parse_constant=str)
    except (ValueError, RecursionError):
        return None
    return found if isinstance(found, dict) else None


def _not_an_object(place: str, line: bytes) -> InputError:
    return InputError(
        f"{place}: {quoted(line)} is not a whole JSON object in UTF-8. Write one object a line, "
        "give --encoding, or leave such lines out with --bad-rows skip."
    )


def json_lines_table(stretch: Stretch, stream: Stream, start: int, reading: Reading) -> Table:
    lines = stream.head[start:].strip().splitlines()[:1000]
    names = list(dict.fromkeys(name for line in lines for name in _parse(line) or ()))
    if not names:
        raise _not_an_object(f"{stretch.file.name}, line {reading.skip_rows + 1}", lines[0])
    blocks = Blocks(stretch, stream, start, _whole_lines)
    if stream.plain:
        blocks.cut()

    def read(text: bytes, wanted: list[str]) -> Batch:
        name, first = stretch.file.name, blocks.lines + 1
        bad: list[int] = []

        def numbered() -> dict[int, bytes]:
            return {n: line for n, line in enumerate(text.splitlines(), first) if line.strip()}

        schema = dict.fromkeys(wanted, pl.String)
        frame = None
        if not INEXACT_AS_FLOAT.search(text):
            with suppress(pl.exceptions.PolarsError):
                frame = pl.read_ndjson(text, schema=schema)
        if frame is None:  # line by line, which is slow, but exact and able to name the line
            objects = {number: _parse(line) for number, line in numbered().items()}
            bad = [number for number, found in objects.items() if found is None]
            if bad and reading.bad_rows == "error":
                raise _not_an_object(f"{name}, line {bad[0]}", numbered()[bad[0]])
            rows = [
                [None if found.get(key) is None else str(found[key]) for key in wanted]
                for found in objects.values()
                if found is not None
            ]
            frame = pl.DataFrame(rows, schema, orient="row")
        return Batch(
            [column.rechunk().to_arrow() for column in frame],
            lambda row: f"{name}, line {sorted(numbered().keys() - bad)[row]}",
            blocks.done(),
            len(bad),
        )

    def batches(wanted: Sequence[int]) -> Iterator[Batch]:
        for block in blocks:
            if (text := blocks.text[: block.used]).strip():
                yield read(text, [names[index] for index in wanted])

    return Table(stretch.file.name, Header(names), batches, bookmark=blocks.bookmark)
