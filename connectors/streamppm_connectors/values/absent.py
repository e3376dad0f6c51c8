"""The entries of a table of users by items that say that there is no cell."""

import re
from collections import Counter

import numpy as np
import pyarrow as pa

from streamppm_connectors.values.learned import Learned
from streamppm_connectors.values.numbers import EMPTY, OTHER, plain_numbers
from streamppm_native.arrays import (
    Mask,
    is_text,
    nulls_of,
    numbers_of,
    rows_where,
    text_of,
)

BLANK = r"(?i)^\s*(#?n/?a|nan|null|none|<na>|\\n|[-?.])?\s*$"
ZERO = r"^\s*[+-]?0+([.,]0*)?([eE][+-]?\d+)?\s*$"
VALUE = r'(?i)\bvalue"?\s*'
MARKED = re.compile(VALUE + r"(?:!=|<>)\s*(-?[1-9]\d*)(?:\.0*)?(?![.\w])")
REFUSES_ZERO = re.compile(VALUE + r"((!=|<>|>)\s*0(\.0*)?(?![.\w])|>?=?\s*0?\.?0*[1-9])")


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


def marked_entries(entries: pa.Array, where: str | None) -> Mask:
    """Those that a condition such as `value != 99` declares absent."""
    marked = np.zeros(len(entries), bool)
    for mark in MARKED.findall(where or ""):
        if is_text(entries.type):
            marked |= _fit(entries, rf"^\s*{mark}([.,]0*)?\s*$")
        else:
            marked |= numbers_of(entries) == int(mark)
    return marked & ~nulls_of(entries) if entries.null_count else marked


class Absence:
    """Most cells of a log are absent, so zeros are too, unless another mark is commoner."""

    def __init__(self, sample: pa.Array, where: str | None, learned: Learned) -> None:
        blank, zero = blanks_and_zeros(sample)
        others = (blank | marked_entries(sample, where)).sum()
        self._drops_zeros = learned.setdefault("zeros are absent", bool(zero.sum() >= others))
        self._learned, self._where = learned, where or ""

    def present(self, blank: Mask, zero: Mask) -> Mask:
        for subject, mask in (("has blanks", blank), ("has zeros", zero)):
            if mask.any():  # never set to False, as a later row may show otherwise
                self._learned[subject] = True
        return ~(blank | zero) if self._drops_zeros else ~blank

    def ambiguities(self) -> Counter[str]:
        if "has zeros" not in self._learned or REFUSES_ZERO.search(self._where):
            return Counter()
        if "has blanks" in self._learned:
            return Counter(["zeros_dropped" if self._drops_zeros else "zeros_kept"])
        if not self._drops_zeros:
            return Counter(["zeros_beside_mark"])
        return Counter(["zeros_before_where"] if re.search(r"(?i)\bvalue\b", self._where) else [])


def _fit(entries: pa.Array, pattern: str) -> Mask:
    import pyarrow.compute as pc

    found = pc.match_substring_regex(entries.cast(pa.large_binary()), pattern)
    return numbers_of(found.cast(pa.int8())).astype(bool)
