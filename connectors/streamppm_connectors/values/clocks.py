"""Takes the time of day out of written times, so that Python parses each day only once."""

import numpy as np
from numpy.typing import NDArray

from streamppm_connectors.values.text_ids import COMMA, POINT, ZERO
from streamppm_native.arrays import Bytes, Ints
from streamppm_native.kernels import i64, kernel

COLON, SPACE, UNDERSCORE, LETTER_T, LETTER_A, LETTER_P = b": _Tap"
LOWER_CASE = 32


@kernel
def without_clocks(data: Bytes, offsets: NDArray[np.int32]) -> tuple[Bytes, Ints]:
    """The texts with zeros for the digits of 19:30:00.5, and the nanoseconds that those gave.

    An hour stays where AM or PM may follow, and so does any number that is out of range.
    """
    text, clocks = data.copy(), np.zeros(len(offsets) - 1, np.int64)
    for row in range(len(clocks)):
        start, end = i64(offsets[row]), i64(offsets[row + 1])
        for colon in range(start + 2, end - 2):
            if text[colon] != COLON or not 0 <= i64(text[colon - 1]) - ZERO <= 9:
                continue
            hour = colon - 1 - (0 <= i64(text[colon - 2]) - ZERO <= 9)
            before = i64(text[hour - 1]) if hour > start else 0
            if before in (SPACE, LETTER_T, COLON, UNDERSCORE):
                clocks[row] = _take_clock(text, hour, colon, end)
                break
    return text, clocks


@kernel
def _take_clock(text: Bytes, hour: int, colon: int, end: int) -> int:
    seconds, fraction, at = 60 * _take(text, colon + 1, colon + 3, 60), 0, colon + 3
    if at + 2 < end and text[at] == COLON:
        seconds, at = seconds + _take(text, at + 1, at + 3, 60), at + 3
        if at < end and (text[at] == POINT or text[at] == COMMA):
            at, unit = at + 1, 10**8
            while at < end and 0 <= i64(text[at]) - ZERO <= 9:
                fraction, at, unit = (
                    fraction + unit * _take(text, at, at + 1, 10),
                    at + 1,
                    unit // 10,
                )
    for rest in range(at, end):
        if text[rest] | LOWER_CASE == LETTER_A or text[rest] | LOWER_CASE == LETTER_P:
            return seconds * 10**9 + fraction
    return (3600 * _take(text, hour, colon, 24) + seconds) * 10**9 + fraction


@kernel
def _take(text: Bytes, start: int, stop: int, limit: int) -> int:
    number = 0
    for at in range(start, stop):
        digit = i64(text[at]) - ZERO
        number = 10 * number + digit if 0 <= digit <= 9 else limit
    if number >= limit:
        return 0
    text[start:stop] = ZERO
    return number
