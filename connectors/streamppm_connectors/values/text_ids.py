"""The keys of ids that are written as text. Saved states depend on them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamppm_native.arrays import Bytes, Ints, Mask, frozen
from streamppm_native.kernels import i64, inline, kernel, load_word, mix, u64

MISSING = -(2**63)
ZERO, POINT, COMMA, MINUS, PLUS, LETTER_E = b"0.,-+e"
LETTER_BIT = 0x40  # no digit, sign or point has it
BLOCK = 256  # texts that are hashed together
_BOM = (0xEF, 0xBB, 0xBF)
_E19 = np.uint64(10**19)


def text_keys(data: Bytes, offsets: NDArray[np.int32]) -> tuple[Ints, bool, Mask | None]:
    """The keys, whether one is MISSING, and which of the ids have lost digits, if any."""
    data = data if len(data) >= 8 else frozen(np.pad(data, (0, 8)))
    keys, any_missing, rounded = _text_keys(data, offsets)
    return keys, any_missing, rounded if rounded.any() else None


@inline
def unsigned_key(number: Any) -> Any:
    # Past 2⁶³ the bits would be those of a negative id.
    return i64(number) if i64(number) >= 0 else i64(mix(number))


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


@kernel
def _lost_digits(data: Bytes, point: int, end: int) -> bool:
    """A spreadsheet shows a long number as 1.23457E+11 or 1,23457E+11, and saves what it shows."""
    has_decimals = data[point] == POINT or data[point] == COMMA
    exponent = 10 * (i64(data[end - 2]) - ZERO) + i64(data[end - 1]) - ZERO
    is_number = data[end - 4] | 0x20 == LETTER_E and (has_decimals or point == end - 4)
    return bool(is_number and max(end - point - 5, 5) < exponent < 100)


@inline
def _each_byte(byte: int) -> Any:
    return u64(byte) * u64(0x0101010101010101)


@inline
def _first_bytes(word: Any, count: Any) -> Any:
    return word & (~u64(0) >> u64(64 - 8 * count))


@inline
def _eight_digits(digits: Any) -> Any:
    """The number that a word spells, with a digit's value in each byte."""
    twos = (digits * u64(10) + (digits >> u64(8))) & u64(0x00FF00FF00FF00FF)
    fours = (twos * u64(100) + (twos >> u64(16))) & u64(0x0000FFFF0000FFFF)
    return (fours * u64(10_000) + (fours >> u64(32))) & u64(0xFFFFFFFF)


@kernel
def _text_keys(data: Bytes, offsets: NDArray[np.int32]) -> tuple[Ints, bool, Mask]:
    keys, any_missing = np.empty(len(offsets) - 1, np.int64), False
    rounded = np.zeros(len(keys), np.bool_)
    waiting, texts = np.empty((3, BLOCK), np.int64), u64(0)  # to be hashed
    starts, ends, rows = waiting[0], waiting[1], waiting[2]
    for row in range(len(keys)):
        if texts == BLOCK:
            _hash(data, starts, ends, rows, keys)
            texts = u64(0)
        start, end = i64(offsets[row]), i64(offsets[row + 1])
        if start < end and not (32 < data[u64(start)] < 127 and 32 < data[u64(end - 1)] < 127):
            start, end = trimmed(data, start, end)
        if start == end:
            keys[row], any_missing = MISSING, True
            continue
        rows[texts], starts[texts], ends[texts] = row, start, end

        # Most ids are told by eight bytes at once. A branch on each byte is often mispredicted.
        if end + 8 <= len(data):
            head = _first_bytes(load_word(data, start), min(end - start, 8))
            if head & _each_byte(LETTER_BIT):
                if data[u64(max(end - 3, start))] != PLUS:
                    texts += u64(1)
                    continue
            elif end - start < 20 and data[u64(start)] != ZERO:
                odd = (end - start - 1) % 8 + 1  # the digits before the groups of eight
                eight = (head ^ _each_byte(ZERO)) << u64(64 - 8 * odd)
                number, over_nine = _eight_digits(eight), eight | (eight + _each_byte(6))
                for at in range(start + odd, end, 8):
                    eight = load_word(data, at) ^ _each_byte(ZERO)
                    number = number * u64(10**8) + _eight_digits(eight)
                    over_nine |= eight | (eight + _each_byte(6))
                if not over_nine & _each_byte(0xF0):
                    keys[row] = unsigned_key(number)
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
            rounded[row] = _lost_digits(data, point, end)
        if digits and at == end and (data[u64(first)] != ZERO or (digits == 1 and not negative)):
            # Twenty digits that start with 1 wrap, if they do, to less than 10¹⁹.
            fits = digits < 20 or (digits == 20 and data[first] == ZERO + 1 and number >= _E19)
            if fits and not negative:
                keys[row] = unsigned_key(number)
                continue
            if fits and i64(number) > 0:
                keys[row] = -i64(number)
                continue
            ends[texts] = point
        texts += u64(1)
    _hash(data, starts, ends, rows[:texts], keys)
    return keys, any_missing, rounded


@kernel
def _hash(data: Bytes, starts: Ints, ends: Ints, rows: Ints, keys: Ints) -> None:
    """Mixes in each text's length, and then its bytes by eights.

    One text's steps must wait for each other, so many texts take each step side by side. The few
    that are far longer than the others finish alone.
    """
    states, words = np.empty(len(rows), np.uint64), np.empty(len(rows), np.uint64)
    longest, total, last_word = 0, 0, len(data) - 8
    for text in range(len(rows)):
        states[text] = mix(u64(ends[text] - starts[text]))
        longest = max(longest, ends[text] - starts[text])
        total += ends[text] - starts[text]
    together = min(longest, 8 * (total // (4 * len(rows) + 1) + 2))
    for offset in range(0, together, 8):
        for text in range(len(rows)):
            words[text] = load_word(data, min(starts[text] + offset, last_word))
        for text in range(len(rows)):
            start = starts[text] + offset
            states[text] = _step(states[text], words[text], start - last_word, ends[text] - start)
    if together < longest:
        for text in range(len(rows)):
            for start in range(starts[text] + together, ends[text], 8):
                word = load_word(data, min(start, last_word))
                states[text] = _step(states[text], word, start - last_word, ends[text] - start)
    for text in range(len(rows)):
        keys[u64(rows[text])] = states[text]


@inline
def _step(state: Any, word: Any, early: Any, left: Any) -> Any:
    """At the end of the data, the word was loaded some bytes `early`."""
    mixed = mix(state ^ _first_bytes(word >> u64(8 * max(early, 0)), min(left, 8)))
    return mixed if left > 0 else state
