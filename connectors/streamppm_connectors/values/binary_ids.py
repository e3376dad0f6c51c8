"""Ids that are stored as bytes, spelled as text so that each stays an id of its own.

Bytes that are plainly text are that text, since old writers do not mark their strings. Any other 16
bytes are a UUID. The rest are written in hexadecimal, after `0x`.
"""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streamppm_native.arrays import Bytes, plain, text_array, text_of
from streamppm_native.kernels import i64, inline, kernel, u64

HEX_DIGITS = np.frombuffer(b"0123456789abcdef", np.uint8)
ZERO, NINE, POINT, DASH, LETTER_X, SPACE, DELETE = b"09.-x \x7f"
UUID_DASHES = np.array([8, 13, 18, 23])
UUID_PLACES = np.delete(np.arange(36), UUID_DASHES)[::2].copy()  # of each byte's two digits


def is_bytes(kind: pa.DataType) -> bool:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return kind == pa.uuid() or (not pa.types.is_nested(kind) and "binary" in str(kind))


def as_stored_text(ids: pa.Array) -> pa.Array:
    """The bytes themselves, taken for text. Nulls are empty."""
    ids = plain(ids)
    ids = (ids.storage if ids.type == pa.uuid() else ids).cast(pa.large_binary())
    return text_array(*text_of(ids.fill_null(b"") if ids.null_count else ids))


def spelled(ids: pa.Array) -> pa.Array:
    """Ids of any other type are left as they are."""
    if not is_bytes(ids.type):
        return ids
    stored, are_uuids = as_stored_text(ids), ids.type == pa.uuid()
    data, offsets = text_of(stored)
    is_ascii = len(data) and data.min() > SPACE and data.max() < DELETE
    if is_ascii and not (are_uuids or (data == POINT).any()):
        return stored
    return text_array(*_spell(data, offsets, are_uuids))


@inline
def _is_printable(data: Bytes, start: int, end: int) -> bool:
    """Whether it is UTF-8 with no control character."""
    owed, low, high = 0, 0x80, 0xBF
    for at in range(start, end):
        byte = data[at]
        if owed:
            if not low <= byte <= high:
                return False
            owed, low, high = owed - 1, 0x80, 0xBF
        elif 0xC2 <= byte <= 0xF4:
            owed = 1 + (byte >= 0xE0) + (byte >= 0xF0)
            low = 0xA1 if byte == 0xC2 else 0xA0 if byte == 0xE0 else 0x90 if byte == 0xF0 else low
            high = 0x9F if byte == 0xED else 0x8F if byte == 0xF4 else high
        elif not SPACE <= byte < DELETE:
            return False
    return owed == 0


@inline
def _is_kept_whole(data: Bytes, start: int, end: int) -> bool:
    """Text ids lose spaces and byte-order marks at their ends, and a whole number its `.0`."""
    has_mark = end - start > 2 and data[start] == 0xEF and data[start + 1] == 0xBB
    if has_mark or data[start] == SPACE or data[end - 1] == SPACE:
        return False
    at = end - 1
    while at > start and data[at] == ZERO:
        at -= 1
    return not (start < at < end - 1 and data[at] == POINT and ZERO <= data[at - 1] <= NINE)


@kernel
def _spell(
    data: Bytes, offsets: NDArray[np.int32], are_uuids: bool
) -> tuple[Bytes, NDArray[np.int32]]:
    text = np.empty(2 * i64(offsets[-1] - offsets[0]) + 4 * len(offsets), np.uint8)
    cuts = np.zeros(len(offsets), np.int32)
    size = 0
    for row in range(len(offsets) - 1):
        start, end = i64(offsets[row]), i64(offsets[row + 1])
        if start == end or (
            not are_uuids and _is_printable(data, start, end) and _is_kept_whole(data, start, end)
        ):
            for at in range(start, end):
                text[u64(size + at - start)] = data[u64(at)]
            size += end - start
        elif end - start == len(UUID_PLACES):
            for place in UUID_DASHES:
                text[u64(size + place)] = DASH
            for n in range(len(UUID_PLACES)):
                _put_hex(text, size + UUID_PLACES[n], data[u64(start + n)])
            size += 2 * len(UUID_PLACES) + len(UUID_DASHES)
        else:
            text[size], text[size + 1] = ZERO, LETTER_X
            for n in range(end - start):
                _put_hex(text, size + 2 + 2 * n, data[u64(start + n)])
            size += 2 + 2 * (end - start)
        cuts[row + 1] = size
    return text[:size], cuts


@inline
def _put_hex(text: Bytes, at: int, byte: int) -> None:
    text[u64(at)], text[u64(at + 1)] = HEX_DIGITS[u64(byte >> 4)], HEX_DIGITS[u64(byte & 15)]
