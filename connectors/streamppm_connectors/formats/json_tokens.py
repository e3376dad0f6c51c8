"""Prepares JSON Lines for a parser that would round its numbers, and lists its keys."""

import re

import numpy as np

from streamppm_native.arrays import Bytes, Ints
from streamppm_native.kernels import kernel, u64

LF, CR, SPACE, QUOTE, BACKSLASH, COLON, COMMA, MINUS, ZERO, NINE = b'\n\r "\\:,-09'
OPEN, OPEN_LIST, CLOSE, CLOSE_LIST, LETTER_I, LETTER_N, NULL = b"{[}]INn"
POINT, PLUS, LETTER_E, LOWER_CASE = b".+e "
EXACT_DIGITS = 15  # of a float64
SURROGATE = re.compile(rb"\\u[dD][89a-fA-F]")
ESCAPES = re.compile(rb"(?i)\\\\|\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f]..)")


def with_numbers_quoted(text: bytes, known: Ints) -> tuple[bytes, Ints, Ints]:
    """The text with each field's number as a string, so that `1.50` stays as it is written.

    Also the hash of each key that is not `known` and not null, and an offset within its line.
    """
    quoted, hashes, offsets = _quote_numbers(np.frombuffer(text, np.uint8), known)
    exact = quoted.tobytes()
    if SURROGATE.search(exact):  # half of a pair is no character, so it stays as it is spelled
        exact = ESCAPES.sub(lambda found: b"\\" + found[1].lower() if found[1] else found[0], exact)
    return exact, hashes, offsets


@kernel
def _quote_numbers(data: Bytes, known: Ints) -> tuple[Bytes, Ints, Ints]:
    size = len(data)
    out = np.empty(2 * size + 2, np.uint8)
    hashes, offsets = np.empty(size // 3 + 1, np.int64), np.empty(size // 3 + 1, np.int64)
    at = written = depth = found = key = 0
    is_value = False
    while at < size:
        byte = data[u64(at)]
        if is_value and byte > SPACE:
            is_value = False
            slot = np.searchsorted(known, key)
            if byte != NULL and (slot == len(known) or known[slot] != key):
                hashes[found], offsets[found], found = key, at, found + 1
            is_number = ZERO <= byte <= NINE or byte == MINUS
            if (is_number and not _is_double(data, at)) or byte == LETTER_N or byte == LETTER_I:
                out[u64(written)], written = QUOTE, written + 1
                while at < size and _is_in_token(data[u64(at)]):
                    out[u64(written)], written, at = data[u64(at)], written + 1, at + 1
                out[u64(written)], written = QUOTE, written + 1
                continue
        out[u64(written)], written, at = byte, written + 1, at + 1
        if byte == QUOTE:
            key, is_escaped = 0, False
            while at < size and data[u64(at)] != LF:
                byte = data[u64(at)]
                out[u64(written)], written, at = byte, written + 1, at + 1
                if byte == QUOTE and not is_escaped:
                    break
                key, is_escaped = key * 1_000_003 + byte, byte == BACKSLASH and not is_escaped
        elif byte == COLON:
            is_value = depth == 1 and found < len(hashes)
        elif byte == OPEN or byte == OPEN_LIST:
            depth += 1
        elif byte == CLOSE or byte == CLOSE_LIST:
            depth -= 1
        elif byte == LF or byte == CR:
            depth, is_value = 0, False
    return out[:written], hashes[:found], offsets[:found]


@kernel
def _is_double(data: Bytes, at: int) -> bool:
    """Java writes the id 12345678 as 1.2345678E7 once it is a double, which parses exactly."""
    if at + 1 >= len(data) or data[u64(at + 1)] != POINT:
        return False
    at += 2
    while at < len(data) and ZERO <= data[u64(at)] <= NINE:
        at += 1
    if at + 1 >= len(data) or data[u64(at)] | LOWER_CASE != LETTER_E:
        return False
    at, exponent = at + 1 + (data[u64(at + 1)] == PLUS), 0
    while at < len(data) and ZERO <= data[u64(at)] <= NINE and exponent < EXACT_DIGITS:
        at, exponent = at + 1, exponent * 10 + data[u64(at)] - ZERO
    return 0 < exponent < EXACT_DIGITS


@kernel
def _is_in_token(byte: int) -> bool:
    return byte > SPACE and byte != COMMA and byte != CLOSE and byte != QUOTE and byte != BACKSLASH
