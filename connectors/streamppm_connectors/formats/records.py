"""Cuts delimited text into records and fields.

pyarrow, Polars and DuckDB each drop rows in silence after a stray quote, and none takes `::`, runs
of spaces or both ways of escaping a quote. Here every byte ends up in a record that can be checked.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streamppm_native.arrays import Bytes, Ints, Mask, text_array
from streamppm_native.kernels import i64, inline, kernel, u64

TAB, LF, CR, SPACE, QUOTE, BACKSLASH, COMMA, SEMICOLON = b'\t\n\r "\\,;'
BARE, DOUBLED, BACKSLASHED = range(3)  # how a field is quoted
MALFORMED, UNCLOSED = -1, -2
# What a record can show besides its fields.
SOUND, MANY_LINES, NUL_BYTE, OPEN_QUOTE = range(4)
Offsets = NDArray[np.int32]


class Records(NamedTuple):
    """The whole records at the start of `data`, less those with nothing in any field."""

    data: Bytes
    used: int
    lines: int
    spans: Offsets  # a row for each field: start, end, quoting
    first_field: Offsets  # a row for each record, here and below
    start: Offsets
    width: Offsets
    filled: Offsets  # the width without trailing empty fields
    flag: Offsets

    def select(self, keep: Mask | Ints | slice) -> "Records":
        return Records(*self[:4], *(column[keep] for column in self[4:]))

    def column(self, index: int) -> pa.Array:
        return text_array(*_gather(self.data, self.spans, self.first_field, self.width, index))

    def fields(self, widths: Offsets) -> pa.Array:
        """So many fields of each record, in order."""
        shifts = np.repeat(self.first_field - (np.cumsum(widths) - widths), widths)
        fields = (np.arange(len(shifts)) + shifts).astype(np.int32)
        return text_array(*_gather(self.data, self.spans, fields, np.ones_like(fields), 0))

    def texts(self, record: int, most: int = 2**31 - 1) -> list[str]:
        fields = np.arange(min(self.width[record], most), dtype=np.int32) + self.first_field[record]
        text, offsets = _gather(self.data, self.spans, fields, np.ones_like(fields), 0)
        data, cuts = text.tobytes(), offsets.tolist()
        return [data[a:b].decode(errors="replace").strip() for a, b in pairwise(cuts)]


def split_records(text: bytes, separator: bytes, at_end: bool) -> Records:
    data = np.frombuffer(text, np.uint8)
    spans = np.empty((len(data) + 2, 3), np.int32)
    table = np.empty((5, len(data) // 2 + 2), np.int32)
    count, used, lines = _split(data, np.frombuffer(separator, np.uint8), at_end, spans, table)
    return Records(data, used, lines, spans, *table[:, :count])


def count_lines(text: bytes) -> int:
    return text.count(b"\n") + text.count(b"\r") - text.count(b"\r\n")


@kernel
def _separator_at(data: Bytes, at: int, separator: Bytes) -> bool:
    if separator[0] == SPACE and data[at] == TAB:
        return True
    for step in range(len(separator)):
        if at + step >= len(data) or data[at + step] != separator[step]:
            return False
    return True


@inline
def _is_escape(data: Bytes, at: int, style: int) -> bool:
    if style == BACKSLASHED and data[at] == BACKSLASH and at + 1 < len(data):
        return bool(data[at + 1] == QUOTE or data[at + 1] == BACKSLASH)
    return bool(data[u64(at)] == QUOTE)


@kernel
def _closing_quote(data: Bytes, at: int, separator: Bytes, style: int) -> int:
    while at < len(data):
        byte = data[u64(at)]
        if byte == QUOTE and (at + 1 == len(data) or data[at + 1] != QUOTE):
            after = at + 1
            while after < len(data) and data[after] == SPACE and separator[0] != SPACE:
                after += 1
            # The block may end inside a separator of several bytes.
            ends = after + len(separator) > len(data) or data[after] == LF or data[after] == CR
            return at if ends or _separator_at(data, after, separator) else MALFORMED
        at += 2 if _is_escape(data, at, style) else 1
    return UNCLOSED


@inline
def _ends_a_line(data: Bytes, at: int) -> bool:
    return bool(data[u64(at)] == CR or (data[u64(at)] == LF and (at == 0 or data[at - 1] != CR)))


@kernel
def _split(
    data: Bytes, separator: Bytes, at_end: bool, spans: Offsets, table: Offsets
) -> tuple[int, int, int]:
    size, mark, step = len(data), separator[0], len(separator)
    blank = TAB if mark == SPACE else SPACE
    count = used = lines = fields = 0
    while used < size:
        at, field, filled, flag, breaks = used, fields, 0, SOUND, 0
        while True:
            while at < size and (data[u64(at)] == SPACE or data[u64(at)] == blank):
                at += 1
            start, end, style = at, MALFORMED, BARE
            if at < size and data[u64(at)] == QUOTE:
                for trial in range(DOUBLED, BACKSLASHED + 1):  # the standard's way first
                    end = _closing_quote(data, at + 1, separator, trial)
                    if end >= 0:
                        start, style, at = at + 1, trial, end + 1
                        for inside in range(start, end):
                            if _ends_a_line(data, inside):
                                flag, breaks = max(flag, MANY_LINES), breaks + 1
                        break
                    if end == UNCLOSED and not at_end:
                        return count, used, lines
                # Elsewhere a quote is often plain text, but in these two it is a file cut short.
                if end == UNCLOSED and (mark == COMMA or mark == SEMICOLON):
                    flag = OPEN_QUOTE
            while at < size:
                byte = data[u64(at)]
                if byte == mark or byte <= CR:
                    if (byte == mark and step == 1) or byte == LF or byte == CR:
                        break
                    if _separator_at(data, at, separator):
                        break
                    if byte == 0:
                        flag = NUL_BYTE
                at += 1
            if style == BARE:
                end = at
            spans[u64(field), 0], spans[u64(field), 1], spans[u64(field), 2] = start, end, style
            field += 1
            if end > start:
                filled = field - fields
            if at == size or data[u64(at)] == LF or data[u64(at)] == CR:
                break
            at += step
        if at == size and not at_end:
            break
        if filled:
            row = u64(count)
            table[0, row], table[1, row], table[2, row] = fields, used, field - fields
            table[3, row], table[4, row] = filled, flag
            count, fields = count + 1, field
        lines += breaks
        if at < size:
            lines += 1
            at += 2 if data[u64(at)] == CR and at + 1 < size and data[at + 1] == LF else 1
        used = at
    return count, used, lines


@kernel
def _gather(
    data: Bytes, spans: Offsets, first_field: Offsets, width: Offsets, index: int
) -> tuple[Bytes, Offsets]:
    text = np.empty(len(data), np.uint8)
    offsets = np.empty(len(width) + 1, np.int32)
    offsets[0] = size = 0
    for record in range(len(width)):
        if index < width[record]:
            field = u64(first_field[record] + index)
            at, end, style = i64(spans[field, 0]), i64(spans[field, 1]), spans[field, 2]
            while at < end:
                if style != BARE and _is_escape(data, at, style):
                    at += 1
                text[u64(size)] = data[u64(at)]
                size, at = size + 1, at + 1
        offsets[record + 1] = size
    return text[:size], offsets


@kernel
def swallows_rows(
    data: Bytes, spans: Offsets, first_field: Offsets, index: int, width: int, separator: Bytes
) -> Mask:
    """Where field `index` runs from one line to another, each of which is a full row by itself."""
    found = np.zeros(len(first_field), np.bool_)
    for record in range(len(first_field)):
        field = first_field[record] + index
        on_first_line, on_this_line = -1, 0
        for at in range(spans[field, 0], spans[field, 1]):
            if data[at] == LF or data[at] == CR:
                on_first_line = on_this_line if on_first_line < 0 else on_first_line
                on_this_line = 0
            else:
                on_this_line += _separator_at(data, at, separator)
        found[record] = on_first_line == width - 1 - index and on_this_line == index
    return found
