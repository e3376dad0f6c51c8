"""Ids that are stored as bytes, spelled as text so that each stays an id of its own.

Bytes that are plainly text are that text, since old writers do not mark their strings. Any other 16
bytes are a UUID. The rest are written in hexadecimal, after `0x`.
"""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streamppm_connectors.native import i64, inline, kernel
from streamppm_connectors.values.arrays import Bytes, plain, text_array, text_of

HEX_DIGITS = np.frombuffer(b"0123456789abcdef", np.uint8)
ZERO, NINE, POINT, DASH, LETTER_X, SPACE, DELETE = b"09.-x \x7f"
UUID_BYTES = 16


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
    return text_array(*_spell(*text_of(as_stored_text(ids)), ids.type == pa.uuid()))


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
        is_text = start == end or (
            not are_uuids and _is_printable(data, start, end) and _is_kept_whole(data, start, end)
        )
        is_uuid = end - start == UUID_BYTES
        if not (is_text or is_uuid):
            text[size], text[size + 1], size = ZERO, LETTER_X, size + 2
        for at in range(start, end):
            if is_text:
                text[size], size = data[at], size + 1
                continue
            if is_uuid and 4 <= at - start <= 10 and (at - start) % 2 == 0:
                text[size], size = DASH, size + 1
            text[size], text[size + 1] = HEX_DIGITS[data[at] >> 4], HEX_DIGITS[data[at] & 15]
            size += 2
        cuts[row + 1] = size
    return text[:size], cuts
