"""The entries of a table of users by items that say that there is no cell."""

import re

import numpy as np
import pyarrow as pa

from streamppm_connectors.values.arrays import (
    Mask,
    is_text,
    nulls_of,
    numbers_of,
    rows_where,
    text_of,
)
from streamppm_connectors.values.numbers import EMPTY, OTHER, plain_numbers

BLANK = r"(?i)^\s*(#?n/?a|nan|null|none|<na>|\\n|[-?.])?\s*$"
ZERO = r"^\s*[+-]?0+([.,]0*)?([eE][+-]?\d+)?\s*$"


def is_blank(text: str) -> bool:
    return bool(re.match(BLANK, text))


def blanks_and_zeros(entries: pa.Array) -> tuple[Mask, Mask]:
    if is_text(entries.type):
        values, kinds, highest = plain_numbers(*text_of(entries), ord("."))
        blank, zero = kinds == EMPTY, (kinds < EMPTY) & (values == 0)
        if highest == OTHER:
            unusual = rows_where(entries, kinds == OTHER)
            blank[kinds == OTHER], zero[kinds == OTHER] = (_fit(unusual, p) for p in (BLANK, ZERO))
    else:
        blank, zero = np.isnan(values := numbers_of(entries)), values == 0
    if entries.null_count:
        blank |= nulls_of(entries)
    return blank, zero & ~blank


def zeros_are_absent(blank: Mask, zero: Mask) -> bool:
    """Most cells of a log are absent, so the commoner of the two marks them."""
    return bool(zero.sum() >= blank.sum())


def _fit(entries: pa.Array, pattern: str) -> Mask:
    import pyarrow.compute as pc

    found = pc.match_substring_regex(entries.cast(pa.large_binary()), pattern)
    return numbers_of(found.cast(pa.int8())).astype(bool)
