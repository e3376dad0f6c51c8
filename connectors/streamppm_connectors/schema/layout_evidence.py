"""The evidence that rows are users, as lists or as a matrix, and for how they are written."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from streamppm_connectors.errors import NeedsOption
from streamppm_connectors.schema.evidence import FEW_ROWS, IDS
from streamppm_connectors.schema.names import ROW_INDEX, role_of, simplified
from streamppm_connectors.schema.sample import SampledColumn, count_distinct
from streamppm_connectors.values.absent import is_blank
from streamppm_connectors.values.numbers import is_number

WIDEST_UNNAMED = 20  # columns
LAYOUT_FIXES = {
    "wide": "If its rows are users and its columns items, give --layout wide",
    "lists": "If each row is a user and then its items, give --layout lists",
}


def likely_layout(columns: Sequence[SampledColumn]) -> str | None:
    """`wide` or `lists`, if the columns after the first all hold the same kind of thing."""
    rest = [column for column in columns[1:40] if column.size]
    if any(column.holds_lists or column.holds_pairs for column in rest[:1]):
        return "lists"
    if len(columns) < 4 or len(rest) < 3 or any(column.is_time for column in rest):
        return None
    is_numeric = [len(column.numbers) > 0 or column.mostly(is_blank) for column in rest]
    if any(is_numeric) and not all(is_numeric):
        return None
    keys, filled = (np.array([getattr(c, name) for c in rest]).T for name in ("keys", "filled"))
    has_gaps = (filled[:, 1:] > filled[:, :-1]).any()
    rows = zip(keys[:100], filled, strict=False)
    repeating = np.mean([count_distinct(row[kept]) < kept.sum() for row, kept in rows])
    if not any(is_numeric):
        return None if has_gaps or filled.all() else "lists"
    numeric = [column for column in rest if len(column.numbers)]
    are_apart = any(a.low > b.high or a.high < b.low for a, b in pairwise(numeric[:3]))
    is_foremost = all(numeric[0].median > column.high for column in numeric[1:])
    if (are_apart or is_foremost) and filled.all() and len(columns) <= WIDEST_UNNAMED:
        return None  # ids beside other numbers
    are_ids = all(column.is_whole for column in rest) and not all(c.is_stars for c in rest)
    return "lists" if are_ids and not has_gaps and repeating < 0.5 else "wide"


def is_no_log(columns: Sequence[SampledColumn]) -> bool:
    """Far more columns than a log has, or several that hold the same kind of thing."""
    if len(columns) > WIDEST_UNNAMED:
        return True
    if len(columns) < 5 or len(columns[0].keys) < 5 or not (layout := likely_layout(columns)):
        return False
    has_gaps = columns[1].size < 0.9 * len(columns[1].keys)
    is_keyed = columns[0].never_repeats or columns[0].is_like_values
    return (is_keyed or has_gaps) and (layout == "lists" or has_gaps or columns[1].is_like_values)


def is_ragged(widths: Sequence[int]) -> bool:
    counts = Counter(widths)
    return len(counts) >= 3 and max(counts.values()) < 0.6 * len(widths)


def first_fields_are_users(firsts: SampledColumn) -> bool:
    """Before `item:count` pairs, LIBSVM has labels: a few numbers, or fractions."""
    is_label = firsts.distinct <= firsts.size / 2 or not firsts.is_whole
    return not (is_label and firsts.mostly(re.compile(r"[-+\d.,eE]+").fullmatch))


def key_columns(names: Sequence[str], sample: Sequence[SampledColumn]) -> list[int]:
    """Those at the ends of a table of users by items that name its rows, the likeliest first.

    A word of a vocabulary may be `user` or `id` too, but its counts repeat.
    """
    ranks = {}
    for n in {0, min(1, len(names) - 1), len(names) - 1}:
        is_key = sample[n].never_repeats or (n == 0 and sample[n].distinct > sample[n].size / 2)
        if is_key and ROW_INDEX.fullmatch(simplified(names[n])):
            ranks[n] = 2
        elif (is_key or not sample[n].size) and role_of(names[n]) in (IDS if n == 0 else IDS[:1]):
            ranks[n] = int(role_of(names[n]) == "item")
    return sorted(ranks, key=lambda n: (ranks[n], n))


def first_column_holds_ids(place: str, first: SampledColumn, rest: Sequence[SampledColumn]) -> bool:
    """Of a table of users by items, where its name does not say."""
    if not len(first.numbers):
        return first.size > 0 and not first.mostly(is_blank)
    lows, highs = ([getattr(c, end) for c in rest if len(c.numbers)] for end in ("low", "high"))
    is_like_rest = bool(min(lows, default=0) <= first.median <= max(highs, default=0))
    if first.never_repeats and first.is_whole:
        others_repeat = sum(c.never_repeats for c in rest) <= len(rest) / 2
        return not is_like_rest or (others_repeat and (first.rises or first.size >= FEW_ROWS))
    if is_like_rest or first.is_stars:
        return False
    raise NeedsOption(
        f"{place}: its first column is unlike the others, yet repeats, as ids would not",
        "Give --user 1 if it holds the users, or --user row if it is an item",
    )


def names_the_items(top: Sequence[str], below: Sequence[SampledColumn]) -> bool:
    """Whether the first row of a table of users by items is a header."""
    corner, *names = top
    if any(not (is_blank(name) or is_number(name)) for name in names):
        return True
    if len(set(names)) < len(names) or not all(name.isdecimal() for name in names):
        return False
    if not is_number(corner) and (len(below[0].numbers) or not corner or role_of(corner)):
        return bool(corner or below[0].filled.all())
    numbers = [int(name) for name in names]
    highest = max((column.high for column in below[1:] if len(column.numbers)), default=np.inf)
    is_index = list(top) == [str(n) for n in range(len(top))]
    is_in_order = len(names) >= 6 and numbers == sorted(numbers)
    return bool(is_index or is_in_order or min(numbers) > highest)
