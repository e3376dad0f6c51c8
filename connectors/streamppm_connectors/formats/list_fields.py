"""`--layout lists` for a delimited table in which each list has a field to itself."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamppm_connectors.errors import InputError, quoted
from streamppm_connectors.formats.delimited import DelimitedReader
from streamppm_connectors.formats.dialect import COMMENT, SNIFFED_ROWS, Dialect, separators_in
from streamppm_connectors.formats.list_columns import column_of_items, exploded, lengths_of
from streamppm_connectors.formats.records import split_records
from streamppm_connectors.formats.table import Batch, Table, numbered_rows
from streamppm_connectors.options import Reading, Selection
from streamppm_connectors.schema.columns import asked_column
from streamppm_connectors.schema.header import SAMPLE_ROWS, Header
from streamppm_connectors.schema.list_evidence import (
    CLOSING,
    are_pairs,
    bracket_of,
    holds_several,
    list_role,
    mark_within,
    names_columns,
)
from streamppm_connectors.schema.names import ROW_NUMBER
from streamppm_connectors.values.learned import settle
from streamppm_native.arrays import Ints, decoded, rows_where, text_of, to_arrow

SNIFFED_FIELDS = 1000  # of a row
BETWEEN_QUOTES = r"""['"][,\s]\s*['"]"""
PADDING = "'\" \r\n"


class _Field(NamedTuple):
    """How a column writes its lists."""

    bracket: str
    mark: str  # a quote stands for whatever lies between quoted items

    @classmethod
    def of(cls, fields: Sequence[str]) -> "_Field":
        bracket = bracket_of(fields)
        if bracket and any(re.match(r""".['"].*['"].$""", field) for field in fields):
            return cls(bracket, "'")
        return cls(bracket, mark_within(fields) or ("," if bracket else " "))

    def lists(self, column: pa.Array) -> pa.Array:
        column = pc.ascii_trim(column, f"{self.bracket}{CLOSING.get(self.bracket, '')} ")
        if self.mark == "'":
            pieces = pc.split_pattern_regex(column, BETWEEN_QUOTES)
        else:
            pieces = pc.split_pattern(column, self.mark)
        entries = pc.ascii_trim(pieces.flatten(), PADDING)
        is_filled = np.diff(text_of(entries)[1]) > 0
        cuts = np.r_[0, np.cumsum(is_filled)][np.r_[0, np.cumsum(lengths_of(pieces))]]
        return _lists(cuts, entries if is_filled.all() else rows_where(entries, is_filled))


def dialect_of_fields(
    text: bytes, start: int, at_end: bool, reading: Reading, asked: Selection
) -> Dialect | None:
    """That of a table with a column of lists, if a header or the options say what is where."""
    is_placed = all((each or "").isdecimal() for each in (asked.user, asked.item))
    for separator in separators_in(text, reading):
        head = split_records(text, separator, at_end)
        sniffed = range(min(len(head.start), SNIFFED_ROWS))
        top = next((n for n in sniffed if not head.texts(n, 1)[0].startswith(COMMENT)), None)
        if top is None or not 2 <= (width := int(head.filled[top])) <= SNIFFED_FIELDS:
            continue
        below = head.select(slice(top + 1, top + SNIFFED_ROWS))
        if (below.filled > width).sum() > len(below.start) / 50:
            continue
        names = head.texts(top, width)
        rows = [below.texts(n, width) for n in range(len(below.start))]
        is_named = not reading.no_header and names_columns(names, rows, [asked.user, asked.item])
        if not (is_named or is_placed):
            continue
        first = top + is_named
        names = names if is_named else [f"column_{n}" for n in range(1, width + 1)]
        header = Header(names, head.select(slice(first, first + SAMPLE_ROWS)).column)
        # Under `user,items`, later rows may yet have a field for each item.
        is_plain = width == 2 and list_role(names[1]) != "user" and not _has_marks(header, 1)
        if not is_plain and _columns_of_items(header, asked):
            offset = int(head.start[first]) if first < len(head.start) else head.used
            return Dialect(separator, header, start + offset, 1, "fields of lists")
    return None


def field_lists(reader: DelimitedReader, asked: Selection) -> Table:
    source, header = reader.table(), reader.dialect.header
    items = column_of_items(header.names, _columns_of_items(header, asked), asked)
    fields = {n: _Field.of(_texts(header, n)) for n in range(len(header.names))}
    sample = fields[items].lists(header.first_entries(items))
    entries = decoded(sample.flatten()[:SNIFFED_FIELDS])
    if fields[items].bracket and "..." in entries:
        raise InputError(f"{source.name}: its lists were cut short with '...'. Write them whole.")
    if (
        fields[items].bracket
        and bracket_of([text[1:] for text in _texts(header, items)])
        and entries
    ):
        raise InputError(
            f"{source.name}: column {quoted(header.names[items])} holds lists within lists. "
            "Write the items and their values as two columns of lists."
        )
    has_pairs = are_pairs([re.sub(r"""['"]?: """, ":", entry) for entry in entries])
    several = lengths_of(sample) > 1

    def is_list(index: int) -> bool:
        """It has an entry for each item."""
        agree = lengths_of(fields[index].lists(header.first_entries(index))) == lengths_of(sample)
        return bool(fields[index].bracket or agree[several].sum() > 0.9 * several.sum())

    user = asked_column(header.names, asked.user)
    fields = {n: f for n, f in fields.items() if n == items or (n != user and is_list(n))}
    spelling = [has_pairs, *([index, *field] for index, field in fields.items())]
    settle(source.learned, "spelling", spelling, source.name, "--sep")
    is_numbered = asked.user == ROW_NUMBER and ROW_NUMBER not in header.names
    names = [
        *header.names,
        *(["count"] if has_pairs else []),
        *([ROW_NUMBER] if is_numbered else []),
    ]

    def split(read: dict[int, pa.Array]) -> dict[int, pa.Array]:
        columns = {n: fields[n].lists(each) if n in fields else each for n, each in read.items()}
        if has_pairs:
            columns[items], columns[len(header.names)] = _halves(columns[items])
        return columns

    @cache
    def first_columns() -> dict[int, pa.Array]:
        numbers = {len(names) - 1: to_arrow(np.arange(len(sample)) + 1)}
        return numbers | split({n: header.first_entries(n) for n in range(len(header.names))})

    def batches(wanted: Sequence[int]) -> Iterator[Batch]:
        for batch in source.batches(stored := [n for n in wanted if n < len(header.names)]):
            columns = split(dict(zip(stored, batch.columns, strict=True)))
            if is_numbered:
                columns[len(names) - 1] = to_arrow(numbered_rows(source, len(columns[items]), True))
            yield replace(batch, columns=[columns[index] for index in wanted])

    typed = Header(names, lambda index: first_columns()[index], in_text=True)
    return exploded(replace(source, header=typed, batches=batches), asked)


def _columns_of_items(header: Header, asked: Selection) -> list[int]:
    """Those that could be. Columns named alike, as `item1,item2`, hold an item each."""
    names, given = header.names, asked_column(header.names, asked.item)
    if given is not None:
        return [given]
    others = [n for n in range(len(names)) if list_role(names[n]) not in ("user", "time")]
    named = [n for n in others if list_role(names[n]) == "item"]
    several = [n for n in others if holds_several(_texts(header, n))]
    if len(named) == 1 and (not several or _has_marks(header, named[0])):
        return named
    return several or [n for n in others if n and len(names) == 2]


def _texts(header: Header, index: int) -> list[str]:
    return decoded(header.first_entries(index)[:SNIFFED_ROWS])


def _has_marks(header: Header, index: int) -> bool:
    return bool(bracket_of(texts := _texts(header, index)) or mark_within(texts))


def _halves(pairs: pa.Array) -> list[pa.Array]:
    """The lists of items and of their counts. A count that is lacking is no number."""
    entries, cuts = pairs.flatten(), np.r_[0, np.cumsum(lengths_of(pairs))]
    if not pc.all(has_count := pc.match_substring(entries, ":")).as_py():
        entries = pc.if_else(
            has_count, entries, pc.binary_join_element_wise(entries, "none given", ":")
        )
    halves = pc.split_pattern(entries, ":", max_splits=1, reverse=True)
    return [_lists(cuts, pc.ascii_trim(pc.list_element(halves, n), PADDING)) for n in (0, 1)]


def _lists(cuts: Ints, entries: pa.Array) -> pa.Array:
    return pa.ListArray.from_arrays(to_arrow(cuts.astype(np.int32)), entries)
