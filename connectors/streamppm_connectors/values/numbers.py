"""Values as floats, however they are typed or written."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streamppm_connectors.errors import InputError, quoted
from streamppm_connectors.native import i64, kernel, u64
from streamppm_connectors.values.arrays import (
    Bytes,
    Floats,
    Mask,
    is_text,
    nulls_of,
    numbers_of,
    rows_where,
    text_of,
)
from streamppm_connectors.values.ids import MINUS, ZERO, trimmed

WHOLE, DECIMAL, EMPTY, OTHER = range(4)
POWERS_OF_TEN = 10.0 ** np.arange(16)


def _number_pattern(mark: str, group: str) -> re.Pattern[str]:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{group} '’\xa0\u202f]\d{{3}})+)"
    return re.compile(rf"[+-]?({whole}([{mark}]\d*)?|[{mark}]\d+)([eE][+-]?\d+)?", re.ASCII)


WRITTEN_WITH = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}


# The values (float64, NaN where the text is no number; or float32, as stored), and which are empty.
Numbers = tuple[NDArray[Any], Mask | None]


class NumberReader:
    """Reads one column of one file, and learns its decimal mark from values that leave no doubt."""

    def __init__(self, mark: str | None, doubt_points: bool) -> None:
        self._mark = mark
        self._mark_was_given = mark is not None
        self._doubt_points = doubt_points
        self._read_a_point = False

    def read(self, column: pa.Array, place: Callable[[int], str]) -> Numbers:
        if pa.types.is_dictionary(column.type):
            column = column.dictionary_decode()
        if column.null_count == len(column):
            return np.zeros(len(column)), np.ones(len(column), bool)
        if pa.types.is_decimal(column.type):
            column = column.cast(pa.string())  # the direct cast rounds differently from text
        elif pa.types.is_boolean(column.type):
            column = column.cast(pa.int8())
        elif is_text(column.type):
            return self._read_text(column, place)
        if column.type == pa.string():
            column = column.cast(pa.float64())
        values = numbers_of(column)
        values = values if values.dtype == np.float32 else values.astype(np.float64, copy=False)
        return values, nulls_of(column) if column.null_count else None

    def _read_text(self, column: pa.Array, place: Callable[[int], str]) -> Numbers:
        values, kinds, highest = _plain_numbers(*text_of(column), ord(self._mark or "."))
        if column.null_count:
            kinds[nulls_of(column)], highest = EMPTY, OTHER
        if highest == WHOLE:
            return values, None
        doubted = self._mark is None and self._doubt_points
        unsure = (kinds == OTHER) | ((kinds == DECIMAL) & doubted)
        self._read_a_point |= self._mark is None and not doubted and bool((kinds == DECIMAL).any())
        if unsure.any():
            rows = np.flatnonzero(unsure)
            values[rows] = self._read_unusual(rows_where(column, unsure), lambda n: place(rows[n]))
        return values, kinds == EMPTY

    def _read_unusual(self, column: pa.Array, place: Callable[[int], str]) -> Floats:
        if self._mark == "." or (self._mark is None and not self._doubt_points):
            with suppress(pa.ArrowInvalid):
                return numbers_of(column.cast(pa.float64()))
        entries = column.cast(pa.large_binary()).to_pylist()
        texts = [entry.decode(errors="replace").strip().replace("−", "-") for entry in entries]
        readings = [_readings(text) for text in texts]
        if self._mark is None:
            sure = (mark for found in readings if len(found) == 1 for mark in found)
            self._mark = "." if self._read_a_point else next(sure, None)
        values = np.full(len(texts), np.nan)
        for row, found in enumerate(readings):
            if self._mark in found:
                values[row] = found[self._mark]
            elif len(set(found.values())) == 1 and len(found) == 2:
                values[row] = found["."]
            elif found and not self._mark_was_given:
                raise InputError(
                    f"{place(row)}: {quoted(texts[row])} leaves it unclear which mark is the "
                    "decimal one. Give --decimal-comma or --decimal-point, and use one throughout."
                )
        return values


def _readings(text: str) -> dict[str | None, float]:
    """The number that `text` is under each decimal mark that fits it."""
    return {
        mark: float(re.sub(rf"[^\deE+{mark}-]", "", text).replace(",", "."))
        for mark, pattern in WRITTEN_WITH.items()
        if pattern.fullmatch(text)
    }


def is_number(text: str) -> bool:
    return any(pattern.fullmatch(text) for pattern in WRITTEN_WITH.values())


@kernel
def _plain_numbers(data: Bytes, offsets: NDArray[np.int32], mark: int) -> tuple[Floats, Bytes, int]:
    """Numbers of up to 15 digits, which one division rounds correctly. The rest are OTHER."""
    values = np.empty(len(offsets) - 1, np.float64)
    kinds = np.empty(len(values), np.uint8)
    highest = WHOLE
    for row in range(len(values)):
        start, end = i64(offsets[row]), i64(offsets[row + 1])
        if start < end and not (32 < data[u64(start)] < 127 and 32 < data[u64(end - 1)] < 127):
            start, end = trimmed(data, start, end)
        kind = EMPTY if start == end else WHOLE
        negative = start < end and data[u64(start)] == MINUS
        number = digits = decimals = 0
        for at in range(start + negative, end):
            if u64(data[u64(at)] - ZERO) < u64(10):
                number = number * 10 + i64(data[u64(at)] - ZERO)
                digits += 1
            elif data[u64(at)] == mark and kind == WHOLE:
                kind, decimals = DECIMAL, end - at - 1
            else:
                kind = OTHER
        if kind != EMPTY and not 0 < digits <= 15:
            kind = OTHER
        value = number / POWERS_OF_TEN[decimals] if kind == DECIMAL else float(number)
        values[row], kinds[row] = -value if negative else value, kind
        highest = max(highest, kind)
    return values, kinds, highest
