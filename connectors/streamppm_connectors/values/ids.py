"""Ids as 64-bit keys: a plainly written whole number is itself, any other text is its hash."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streamppm_connectors.native import i64, inline, kernel, load_word, mix, u64
from streamppm_connectors.values.arrays import (
    Bytes,
    Ints,
    frozen,
    is_text,
    nulls_of,
    numbers_of,
    rows_where,
    text_of,
)
from streamppm_connectors.values.binary_ids import spelled

MISSING = -(2**63)
ZERO, POINT, COMMA, MINUS, PLUS, LETTER_E = b"0.,-+e"


class Keys(NamedTuple):
    keys: NDArray[Any]  # int64, MISSING where the id is empty; or int32, as stored
    any_missing: bool
    rounded: int  # ids that seem to have lost digits before they reached us


def id_keys(ids: pa.Array) -> Ints:
    return read_ids(ids).keys.astype(np.int64, copy=False)


def read_ids(ids: pa.Array) -> Keys:
    kind = ids.type
    if len(ids) == ids.null_count:
        return Keys(np.full(len(ids), MISSING), len(ids) > 0, 0)
    if pa.types.is_dictionary(kind):
        found = _from_dictionary(ids)
    elif pa.types.is_integer(kind):
        found = Keys(_from_integers(numbers_of(ids)), False, 0)
    elif pa.types.is_floating(kind):
        found = _from_floats(ids)
    elif pa.types.is_decimal(kind):
        import pyarrow.compute as pc

        # Arrow writes a zero that has many decimals as 0E-10.
        found = read_ids(pc.replace_substring_regex(ids.cast(pa.string()), r"^0E-\d+$", "0"))
    else:
        text = spelled(ids)
        found = Keys(*_from_text(*text_of(text if is_text(text.type) else ids.cast(pa.string()))))
    if ids.null_count:
        return Keys(np.where(nulls_of(ids), np.int64(MISSING), found.keys), True, found.rounded)
    return found


def _from_dictionary(ids: pa.DictionaryArray) -> Keys:
    if len(ids.dictionary) > len(ids):
        return read_ids(ids.dictionary_decode())
    entries = read_ids(ids.dictionary)
    return entries._replace(keys=entries.keys.take(numbers_of(ids.indices), mode="clip"))


def _from_integers(numbers: NDArray[Any]) -> NDArray[Any]:
    if numbers.dtype == np.uint64:
        return _from_unsigned(frozen(numbers))
    return numbers if numbers.dtype == np.int32 else numbers.astype(np.int64, copy=False)


def _from_floats(ids: pa.Array) -> Keys:
    numbers = numbers_of(ids)
    exact_up_to = 2.0 ** (np.finfo(numbers.dtype).nmant + 1)
    numbers = numbers.astype(np.float64)
    if ids.null_count:
        numbers[nulls_of(ids)] = np.nan
    missing, whole = np.isnan(numbers), numbers == np.floor(numbers)
    signed = whole & (np.abs(numbers) < 2.0**63)
    unsigned = whole & (numbers >= 2.0**63) & (numbers < 2.0**64)
    keys = np.full(len(ids), MISSING)
    keys[signed] = numbers[signed]
    if unsigned.any():
        keys[unsigned] = _from_integers(numbers[unsigned].astype(np.uint64))
    if (other := ~(signed | unsigned | missing)).any():
        keys[other] = id_keys(rows_where(ids, other).cast(pa.string()))
    return Keys(keys, bool(missing.any()), int((np.abs(numbers) > exact_up_to).sum()))


@inline
def _unsigned_key(number: Any) -> Any:
    # Past 2⁶³ the bits would be those of a negative id.
    return i64(number) if i64(number) >= 0 else i64(mix(number))


@kernel
def _from_unsigned(numbers: NDArray[np.uint64]) -> Ints:
    keys = np.empty(len(numbers), np.int64)
    for row in range(len(numbers)):
        keys[row] = _unsigned_key(numbers[row])
    return keys


@kernel
def trimmed(data: Bytes, start: int, end: int) -> tuple[int, int]:
    """A span less the white space, no-break spaces and byte-order marks at its ends."""
    while start < end:
        if data[start] == 32 or 9 <= data[start] <= 13:
            start += 1
        elif data[end - 1] == 32 or 9 <= data[end - 1] <= 13:
            end -= 1
        elif end - start > 1 and data[start] == 0xC2 and data[start + 1] == 0xA0:
            start += 2
        elif end - start > 1 and data[end - 2] == 0xC2 and data[end - 1] == 0xA0:
            end -= 2
        elif end - start > 2 and (data[start], data[start + 1], data[start + 2]) == _BOM:
            start += 3
        else:
            break
    return start, end


_BOM = (0xEF, 0xBB, 0xBF)


@kernel
def _lost_digits(data: Bytes, point: int, end: int) -> bool:
    """A spreadsheet shows a long number as 1.23457E+11 or 1,23457E+11, and saves what it shows."""
    has_decimals = data[point] == POINT or data[point] == COMMA
    exponent = 10 * (i64(data[end - 2]) - ZERO) + i64(data[end - 1]) - ZERO
    is_number = data[end - 4] | 0x20 == LETTER_E and (has_decimals or point == end - 4)
    return bool(is_number and max(end - point - 5, 5) < exponent < 100)


@kernel
def _from_text(data: Bytes, offsets: NDArray[np.int32]) -> tuple[Ints, bool, int]:
    keys = np.empty(len(offsets) - 1, np.int64)
    any_missing, rounded = False, 0
    for row in range(len(keys)):
        start, end = i64(offsets[row]), i64(offsets[row + 1])
        if start < end and not (32 < data[u64(start)] < 127 and 32 < data[u64(end - 1)] < 127):
            start, end = trimmed(data, start, end)
        if start == end:
            keys[row], any_missing = MISSING, True
            continue

        negative = data[u64(start)] == MINUS
        first = at = start + negative
        number = u64(0)
        while at < end and u64(data[u64(at)] - ZERO) < u64(10):
            number = number * u64(10) + u64(data[u64(at)] - ZERO)
            at += 1
        digits, point = at - first, at
        if digits and at + 1 < end and data[u64(at)] == POINT:
            at += 1
            while at < end and data[u64(at)] == ZERO:
                at += 1
        if digits == 1 and end - point >= 4 and data[u64(end - 3)] == PLUS:
            rounded += _lost_digits(data, point, end)
        if digits and at == end and (data[u64(first)] != ZERO or (digits == 1 and not negative)):
            # Twenty digits that start with 1 wrap, if they do, to less than 10¹⁹.
            fits = digits < 20 or (digits == 20 and data[first] == ZERO + 1 and number >= _E19)
            if fits and not negative:
                keys[row] = _unsigned_key(number)
                continue
            if fits and i64(number) > 0:
                keys[row] = -i64(number)
                continue
            end = point

        state = mix(u64(end - start))
        while end - start > 8:
            state = mix(state ^ load_word(data, start))
            start += 8
        if start + 8 <= len(data):
            word = load_word(data, start) & (~u64(0) >> u64(64 - 8 * (end - start)))
        else:
            word = u64(0)
            for at in range(start, end):
                word |= u64(data[at]) << u64(8 * (at - start))
        keys[row] = i64(mix(state ^ word))
    return keys, any_missing, rounded


_E19 = np.uint64(10**19)
