"""What the witnesses of earlier files, found among new rows, say of those rows."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from streamppm.engine.copies.file_ends import joints
from streamppm.engine.copies.fingerprints import (
    FEW_ROWS,
    MOST_RUNS,
    NEARLY_ALL,
    WITNESSES,
    Fingerprint,
    often_recur,
)
from streamppm.engine.copies.periods import surely_overlap
from streamppm.engine.copies.sink import Sighting
from streamppm.state.ledger.arrivals import starts_of
from streamppm.state.ledger.entries import Entry, Inputs, key_of, keys_of_ends
from streamppm.state.ledger.plan import Plan

MOST_OPTIONAL = 10  # matches, of which every subset is tried


class RowMatch(NamedTuple):
    """An earlier file, some of whose witnesses are among the rows just read."""

    entry: Entry
    fingerprint: Fingerprint
    is_gone: bool
    runs: int  # found
    has_all_rows: bool
    share: float  # of its witnesses, found just as often

    @property
    def is_in_order(self) -> bool:
        return self.runs >= max(MOST_RUNS * len(self.fingerprint.runs), 1)


def matches_in(
    seen: Sighting, readers: Sequence[tuple[Entry, Entry]], plan: Plan
) -> list[RowMatch]:
    """Each reader is the entry that a file adds to, and that file as it is now."""
    own, matches = {entry for entry, _ in readers}, []
    for entry in plan.inputs.having(seen.rows):
        rows = entry.fingerprint
        if rows.is_at_other_times(seen.fingerprint.clock, seen.rows, seen.stamps):
            continue
        if (
            rows.count
            and entry not in own
            and any(entry.may_share_rows_with(n) for _, n in readers)
        ):
            runs, has_all_rows = len(rows.runs & seen.runs), rows.rows.keys() <= seen.rows.keys()
            is_gone, share = not plan.is_in_place(entry), rows.share_among(seen.rows)
            matches.append(RowMatch(entry, rows, is_gone, runs, has_all_rows, share))
    return matches


def exact_sources(rows: Fingerprint, matches: list[RowMatch]) -> list[RowMatch]:
    """Earlier files whose rows add up to just these. The smallest may be there by chance."""
    whole = (each for each in matches if each.has_all_rows and each.fingerprint.count <= rows.count)
    ascending = sorted(whole, key=lambda match: match.fingerprint.count)
    for candidates in (
        [match for match in ascending if match.is_gone],
        [match for match in ascending if match.is_in_order or not match.fingerprint.runs],
        ascending,
    ):
        rest = candidates[MOST_OPTIONAL:]
        sums = {sum(match.fingerprint.total for match in rest) % 2**64: rest}
        for match in candidates[:MOST_OPTIONAL]:
            more = {
                (total + match.fingerprint.total) % 2**64: [*of, match]
                for total, of in sums.items()
            }
            sums = more | sums
        if sources := sums.get(rows.total):
            return sources
    return []


def overlapping(seen: Sighting, matches: list[RowMatch]) -> tuple[list[RowMatch], list[RowMatch]]:
    """The earlier files that surely lie among these rows, if only in part, and those that may."""
    # Rows that recur within a file also recur from file to file.
    recur = often_recur(seen.rows)
    sure, likely = list[RowMatch](), list[RowMatch]()
    for match in (each for each in matches if each.fingerprint.count >= FEW_ROWS):
        rows, is_likely = match.fingerprint, match.share >= (0.75 if recur else 0.5)
        have_times = rows.has_times and rows.clock == seen.fingerprint.clock
        is_whole = match.share >= NEARLY_ALL and len(rows.rows) >= FEW_ROWS
        is_compacted = match.is_gone and match.share == 1 and rows.count <= seen.fingerprint.count
        if is_whole or is_compacted or rows.shares_runs(seen.rows, seen.runs):
            sure.append(match)
        elif is_likely:
            (sure if have_times and not recur else likely).append(match)
    # A small file may come again by chance, but not its rows' times.
    small = [match for match in matches if match.fingerprint.count < FEW_ROWS and match.share == 1]
    timed = [match for match in small if match.fingerprint.has_times and seen.fingerprint.has_times]
    sure += [match for match in timed if match.is_gone or match.is_in_order]
    likely += [match for match in small if match.is_gone or match.is_in_order]
    return sure, likely + exact_sources(seen.fingerprint, matches)


def read_by_both(ours: Inputs, theirs: Inputs, by_path: bool) -> Entry | None:
    """An input of theirs that we have read too, in some version."""
    for entry in (each for each in theirs.all() if each.versions and not each.copy_of):
        keys = [*map(key_of, [entry.path, *entry.versions.values()]), *starts_of(entry)]
        for own in (each for each in ours.having(keys) if each.versions and not each.copy_of):
            # A text shorter than every prefix cannot be told from a later version at its path.
            is_short = own.bookmark and not (own.marks and entry.marks) and own.opens_like(entry)
            is_same = own.fits(entry) and own.versions.items() & entry.versions.items()
            is_version = is_same or own.starts_like(entry)
            if (is_version or is_short) if own.path == entry.path else (is_version and not by_path):
                return entry
        if not by_path and (_shares_rows(ours, entry) or _goes_on_from(ours, entry)):
            return entry
    return None


def _shares_rows(ours: Inputs, entry: Entry) -> bool:
    rows = entry.fingerprint
    near = [own.fingerprint for own in ours.having(rows.rows) if own.may_share_rows_with(entry)]
    near = [each for each in near if not each.is_repeated_by(rows)]
    found, runs = sum((each.rows for each in near), Counter[int]()), (each.runs for each in near)
    is_made_of_them = sum(each.witnesses_within(rows) for each in near) >= WITNESSES
    return is_made_of_them or rows.shares_runs(found, set[int]().union(*runs))


def _goes_on_from(ours: Inputs, entry: Entry) -> bool:
    ends = entry.ends
    related = filter(entry.may_share_rows_with, ours.having(keys_of_ends(ends)))
    return any(
        surely_overlap(own, ends) or any(j.is_telling or ends.has_times for j in joints(own, ends))
        for own in (each.ends for each in related)
    )
