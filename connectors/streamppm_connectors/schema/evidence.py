"""The evidence against taking columns by their position.

A table without names is read as user, item, value, time, unless one of the SIGNS shows.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from streamppm_connectors.errors import NeedsOption
from streamppm_connectors.schema.sample import SampledColumn, count_distinct, joint_keys

FEW_ROWS = 12  # say nothing by their spread
FEW_VALUES = 10
COINCIDENCE = 1e-6


class Guess(NamedTuple):
    user: SampledColumn
    item: SampledColumn
    value: SampledColumn | None
    others: Sequence[SampledColumn]  # not empty, and in no role

    @property
    def rivals(self) -> list[SampledColumn]:
        """The columns that nothing explains."""
        return [column for column in self.others if not column.is_time]

    @property
    def has_spare_ids(self) -> bool:
        """Whether another column could be the user or the item."""
        rest = [*self.rivals, *filter(None, [self.value])]
        return any(column.size and not (column.is_like_values or column.is_time) for column in rest)


def _is_time_not_id(column: SampledColumn, guess: Guess) -> bool:
    """Ids may have ten digits too. Then the log lacks no id, and they come again."""
    if column.is_written_time:
        return True
    rest = [each for each in (*guess[:3], *guess.others) if each and each is not column]
    if len(rest) < 2 or column.share_of_times < 0.95 or any(each.is_time for each in rest):
        return False
    is_fresh = column.size >= FEW_ROWS and column.distinct > 0.9 * column.size
    if column.low > 9e12:  # as are the ids of many web services
        return column.rises and is_fresh
    return is_fresh or guess.has_spare_ids


def _is_row_index(column: SampledColumn, guess: Guess) -> bool:
    """Each user may have one row in a sample, so the other columns must agree."""
    if not (column.is_whole and column.never_repeats):
        return False
    is_in_order = column.rises and column.low <= 1 and column.high - column.low < column.size
    if is_in_order and column.size >= 3 and guess.others:
        return True
    has_spare = guess.has_spare_ids or any(len(rival.numbers) for rival in guess.rivals)
    return column.size >= FEW_ROWS and has_spare and guess.item.distinct < guess.item.size


def _is_category(column: SampledColumn, guess: Guess) -> bool:
    """Few values, under which pairs repeat, beside a column that has many."""
    if column.size < 2 * FEW_ROWS or column.distinct > FEW_VALUES or not guess.has_spare_ids:
        return False
    return count_distinct(guess.user.keys, guess.item.keys) < 0.8 * column.size


def _is_code(column: SampledColumn, guess: Guess) -> bool:
    """Whole numbers that are all large, and lack the tail of counts."""
    is_narrow = column.low > 100 and column.high < 1.25 * column.low and column.size >= FEW_ROWS
    is_large = column.median >= 1e5 and not column.is_like_values and column.size >= FEW_ROWS
    return column.is_whole and column.distinct > 1 and (is_narrow or is_large)


def _numbers_rows(column: SampledColumn, guess: Guess) -> bool:
    is_serial = column.counts_rows or (column.is_whole and column.never_repeats and column.rises)
    return column.size >= FEW_ROWS and is_serial


def _follows_an_id(column: SampledColumn, guess: Guess) -> bool:
    """Whether each item, or each user, has one entry throughout, too often to be chance."""
    once = np.unique(joint_keys(guess.user.keys, guess.item.keys), return_index=True)[1]
    entries = column.keys[once]
    agreement = ((np.unique(entries, return_counts=True)[1] / max(len(once), 1)) ** 2).sum()
    for ids in (guess.item.keys[once], guess.user.keys[once]):
        groups = count_distinct(ids)
        is_settled = groups >= 5 and count_distinct(ids, entries) == groups
        if is_settled and agreement ** (len(once) - groups) < COINCIDENCE:
            return True
    return False


def _is_attribute(column: SampledColumn, guess: Guess) -> bool:
    is_five_stars = column.low >= 0 and column.high <= 5 and not guess.rivals
    return not is_five_stars and _follows_an_id(column, guess)


def _has_rival(column: SampledColumn, guess: Guess) -> bool:
    is_like_ids = column.size >= FEW_ROWS and column.high > 100 and not column.is_like_values
    return is_like_ids and bool(guess.rivals)


def _has_better(column: SampledColumn, guess: Guess) -> bool:
    return not column.is_stars and any(r.is_stars and r.distinct > 2 for r in guess.rivals)


class Sign(NamedTuple):
    roles: tuple[str, ...]
    says: str
    shows: Callable[[SampledColumn, Guess], bool]


IDS = ("user", "item")
SIGNS = [
    Sign(IDS, "looks like a time", _is_time_not_id),
    Sign(("item",), "holds lists of items", lambda c, _: c.holds_lists or c.holds_pairs),
    Sign(("user",), "looks like a row index", _is_row_index),
    Sign(IDS, "looks like ratings", lambda c, _: c.is_stars and not c.is_whole),
    Sign(("value",), "looks like a time", lambda c, _: c.is_time),
    Sign(("value",), "holds text", lambda c, _: c.size > 0 and not len(c.numbers)),
    Sign(IDS, "looks like a category or a rating", _is_category),
    Sign(("value",), "looks like a row index", _numbers_rows),
    Sign(("value",), "looks like codes or dates", _is_code),
    Sign(("value",), "never varies for one item or one user, like a category", _is_attribute),
    Sign(("value",), "is less like ratings than a later column", _has_better),
    Sign(("value",), "spreads like ids, beside columns that nothing explains", _has_rival),
]


def sign_against(guess: Guess, guessed: Sequence[str]) -> str | None:
    """Why a column cannot be taken for one of the roles that were `guessed`."""
    for sign in SIGNS:
        for role in (role for role in sign.roles if role in guessed):
            if (column := getattr(guess, role)) and sign.shows(column, guess):
                return f"column {column.index + 1} {sign.says}, so it may not be the {role}"
    return None


def doubts_about(guess: Guess, guessed: Sequence[str]) -> set[str]:
    """Made-up logs often give each item one rating, so that is worth a warning only."""
    is_fixed = "value" in guessed and guess.value and _follows_an_id(guess.value, guess)
    return {"fixed_values"} if is_fixed else set()


def first_row_doubt(place: str, below: Sequence[SampledColumn]) -> str:
    """Whether a first row of 0, 1, 2 is the `header` that pandas gives a frame, or `data`."""
    if not below[0].size:
        return "data"
    user, item = below[0].keys, below[1].keys
    is_foreign = [c.size and (c.is_time or not len(c.numbers)) for c in below]
    if any(is_foreign) or (below[0].low > FEW_VALUES and below[0].size >= FEW_ROWS):
        return "header"
    has_user = (user == 0).any() or len(below) == 2
    if has_user and not ((user == 0) & (item == 1)).any() and (user[0], item[0]) > (0, 1):
        return "data"
    raise NeedsOption(
        f"{place}: its first row, {', '.join(map(str, range(min(len(below), 5))))}, could be data, "
        "or the header that pandas gives a frame without names",
        "Give --no-header if it is data, or --skip-rows 1 if it is not",
    )
