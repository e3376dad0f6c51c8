"""Whether the times that would move a window, or that it would drop, can be believed.

The judgement needs only the rows of each day and the days of each file, so a state and a batch run
make it alike.
"""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from streamppm.errors import InputError
from streamppm_connectors.row_counts import date_of
from streamppm_native.arrays import Ints

WEEK = 7
USUAL_SPAN = 4 * WEEK  # the days whose median is an ordinary day
FEW_ROWS = 10
SILENT = 1 / 20  # of an ordinary day
LONGEST_GAP = 180  # days. A mistyped year lies further off.
A_NIGHT = 2  # the days that one night's file may touch
END_OF_1970 = 365  # a number that is no time, taken for seconds, lies before it


class Leap(NamedTuple):
    """A move of the window that too few rows ask for."""

    last_trusted: int  # a day
    rows: int  # dated after it
    lost: int  # rows that would leave the window

    def refusal(self, place: str, last: int) -> InputError:
        trusted, far = date_of(self.last_trusted), date_of(last)
        return InputError(
            f"{place}: only {self.rows:,} of the log's rows {'is' if self.rows == 1 else 'are'} "
            f"dated after {trusted}, the last on {far}, and the window would drop {self.lost:,} "
            f"rows to end there. If those times are wrong, mend them: --last-day {trusted} finds "
            f"them, and with --bad-rows skip sets them aside. If they are right, give --last-day "
            f"{far}."
        )


def doubtful_leap(
    rows_by_day: Mapping[int, int], spans: Mapping[str, range], width: int, since: int
) -> Leap | None:
    """The user has vouched for a leap to `since`, so earlier days do not say what is ordinary."""
    days, rows = np.array(sorted(rows_by_day.items()), np.int64).reshape(-1, 2).T
    later = rows.sum() - np.cumsum(rows)
    is_near_the_end = (later > 0) & (later <= 2 * rows.max(initial=0) + FEW_ROWS) & (days >= since)
    candidates = np.flatnonzero(is_near_the_end).tolist()
    if not (suspect := [at for at in candidates if _is_doubtful(days, rows, at, width, since)]):
        return _misdated_night(days, rows, spans, width, since)
    at = max(at for at in suspect if rows[at] > SILENT * rows[suspect[0]])
    at += days[at + 1] == days[at] + 1  # that day may have only begun
    return Leap(int(days[at]), int(later[at]), _lost(days, rows, at, width))


def _misdated_night(
    days: Ints, rows: Ints, spans: Mapping[str, range], width: int, since: int
) -> Leap | None:
    """Even a whole day's rows are doubted if they skip a year, or leap in the middle of a file."""
    newest = days.max(initial=0)
    for at in np.flatnonzero((days[1:] > newest - WEEK) & (days[:-1] >= max(since, END_OF_1970))):
        day, gap, later = int(days[at]), days[at + 1] - days[at], int(rows[at + 1 :].sum())
        is_split = gap > max(width, WEEK) and any(
            day - A_NIGHT < span[0] <= day < span[-1] for span in spans.values()
        )
        lost = _lost(days, rows, int(at), width)
        if (is_split or gap > LONGEST_GAP) and lost >= max(FEW_ROWS, SILENT * later):
            return Leap(day, later, lost)
    return None


def _is_doubtful(days: Ints, rows: Ints, at: int, width: int, since: int) -> bool:
    """Whether the rows after a day are too few to have moved the window on from there."""
    day, last, span = days[at], days[-1], max(width, WEEK)
    start = np.searchsorted(days, day - USUAL_SPAN, "right")
    recent = rows[max(start, np.searchsorted(days, since)) : at + 1]
    few = min(FEW_ROWS, recent.mean() / 10)
    usual = np.median(recent[recent > few])
    lost, held = _lost(days, rows, at, width), _between(days, rows, day - width, day)
    if lost < FEW_ROWS or rows[at + 1 :].sum() > 2 * usual + FEW_ROWS:  # the log has gone on
        return False
    silence = max(few, SILENT * usual)
    silent_until = partial(_silent_days, days[rows > silence], days[start], day)
    if rows[at + 1] > silence and not silent_until(days[at + 1]):  # judge from that day instead
        return False
    # A steady log must bring most of a day, and one whose days vary need bring less. The last day
    # is left out, since the strays may be the very rows that it lacks.
    whole_days = recent[:-1][recent[:-1] > silence]
    quiet = np.quantile(whole_days, 0.1) if len(whole_days) else usual
    needed = max(2 / 3 * quiet, usual / 4, min(FEW_ROWS, held / 10))
    stake = min(silent_until(last) / (span - 1), lost / held)
    return bool(_between(days, rows, max(day, last - span), last) <= stake * needed)


def _silent_days(busy: Ints, first: int, day: int, last: int) -> int:
    """Between `day` and `last`, but for the weekdays that were silent since `first` too."""
    before, between = np.arange(first, day + 1), np.arange(day + 1, last)
    closed = np.setdiff1d(before % WEEK, before[np.isin(before, busy)] % WEEK)
    return int((~np.isin(between, busy) & ~np.isin(between % WEEK, closed)).sum())


def _lost(days: Ints, rows: Ints, at: int, width: int) -> int:
    return _between(days, rows, days[at] - width, min(days[at], days[-1] - width))


def _between(days: Ints, rows: Ints, after: int, until: int) -> int:
    return int(rows[slice(*np.searchsorted(days, [after, until], "right"))].sum())


def refuse_misdated(
    spans: Mapping[str, range], rows_by_day: Mapping[int, int], window: range, is_news: bool
) -> None:
    """Stops at a file that lies wholly before the window, unless it is plainly the log's past.

    That of a whole log may have any gaps. What a state gets as news must lead up to its window.
    """
    earliest = window.start
    for day in sorted(rows_by_day, reverse=True):
        if day >= earliest - LONGEST_GAP:
            earliest = min(earliest, day)
    for name, span in spans.items():
        if (last := span[-1]) < earliest and (is_news or 0 <= last < END_OF_1970):
            cause = ", as when numbers of days are taken for seconds" if last < END_OF_1970 else ""
            raise InputError(
                f"{name}: all its rows lie long before the window, which starts on "
                f"{date_of(window.start)}. The latest is dated {date_of(last)}{cause}. Mend its "
                "times, or leave it out. To drop its rows, give --bad-rows skip."
            )
