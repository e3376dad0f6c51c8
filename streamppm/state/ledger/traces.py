"""What the witnesses of earlier files, found among new rows, say of those rows."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from streamppm.engine.copies.file_ends import joints
from streamppm.engine.copies.periods import surely_overlap
from streamppm.engine.copies.row_prints import (
    FEW_ROWS,
    MOST_RUNS,
    NEARLY_ALL,
    WITNESSES,
    RowPrint,
    often_recur,
)
from streamppm.engine.copies.sink import Sighting
from streamppm.state.ledger.entries import Entry, Inputs, key_of, keys_of_ends
from streamppm.state.ledger.lineage import starts_of
from streamppm.state.ledger.plan import Plan

MOST_DOUBTFUL = 10  # traces, of which every subset is tried


class Trace(NamedTuple):
    """An earlier file, some of whose witnesses are among the rows just read."""

    entry: Entry
    print: RowPrint
    is_gone: bool
    runs: int  # found
    has_all_rows: bool
    share: float  # of its witnesses, found just as often

    @property
    def is_in_order(self) -> bool:
        return self.runs >= max(MOST_RUNS * len(self.print.runs), 1)


def traces_in(seen: Sighting, readers: Sequence[tuple[Entry, Entry]], plan: Plan) -> list[Trace]:
    """Each reader is the entry that a file adds to, and that file as it is now."""
    own, traces = {entry for entry, _ in readers}, []
    for entry in plan.inputs.having(seen.rows):
        rows = entry.print
        if not rows or rows.is_at_other_times(seen.print.clock, seen.rows, seen.stamps):
            continue
        if (
            rows.count
            and entry not in own
            and any(entry.may_share_rows_with(n) for _, n in readers)
        ):
            runs, has_all_rows = len(rows.runs & seen.runs), rows.rows.keys() <= seen.rows.keys()
            is_gone, share = not plan.is_in_place(entry), rows.share_among(seen.rows)
            traces.append(Trace(entry, rows, is_gone, runs, has_all_rows, share))
    return traces


def exact_sources(rows: RowPrint, traces: list[Trace]) -> list[Trace]:
    """Earlier files whose rows add up to just these. The smallest may be there by chance."""
    whole = (each for each in traces if each.has_all_rows and each.print.count <= rows.count)
    ascending = sorted(whole, key=lambda trace: trace.print.count)
    for candidates in (
        [trace for trace in ascending if trace.is_gone],
        [trace for trace in ascending if trace.is_in_order or not trace.print.runs],
        ascending,
    ):
        rest = candidates[MOST_DOUBTFUL:]
        sums = {sum(trace.print.total for trace in rest) % 2**64: rest}
        for trace in candidates[:MOST_DOUBTFUL]:
            more = {(total + trace.print.total) % 2**64: [*of, trace] for total, of in sums.items()}
            sums = more | sums
        if sources := sums.get(rows.total):
            return sources
    return []


def overlapping(seen: Sighting, traces: list[Trace]) -> tuple[list[Trace], list[Trace]]:
    """The earlier files that surely lie among these rows, if only in part, and those that may."""
    # Rows that recur within a file also recur from file to file.
    recur = often_recur(seen.rows)
    sure, likely = list[Trace](), list[Trace]()
    for trace in (each for each in traces if each.print.count >= FEW_ROWS):
        rows, is_likely = trace.print, trace.share >= (0.75 if recur else 0.5)
        have_times = rows.has_times and rows.clock == seen.print.clock
        is_whole = trace.share >= NEARLY_ALL and len(rows.rows) >= FEW_ROWS
        is_compacted = trace.is_gone and trace.share == 1 and rows.count <= seen.print.count
        if is_whole or is_compacted or rows.shares_runs(seen.rows, seen.runs):
            sure.append(trace)
        elif is_likely:
            (sure if have_times and not recur else likely).append(trace)
    # A small file may come again by chance, but not its rows' times.
    small = [trace for trace in traces if trace.print.count < FEW_ROWS and trace.share == 1]
    timed = [trace for trace in small if trace.print.has_times and seen.print.has_times]
    sure += [trace for trace in timed if trace.is_gone or trace.is_in_order]
    likely += [trace for trace in small if trace.is_gone or trace.is_in_order]
    return sure, likely + exact_sources(seen.print, traces)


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
    rows = entry.print or RowPrint()
    near = [
        own.print for own in ours.having(rows.rows) if own.print and own.may_share_rows_with(entry)
    ]
    near = [each for each in near if not each.is_repeated_by(rows)]
    found, runs = sum((each.rows for each in near), Counter[int]()), (each.runs for each in near)
    is_made_of_them = sum(each.witnesses_within(rows) for each in near) >= WITNESSES
    return is_made_of_them or rows.shares_runs(found, set[int]().union(*runs))


def _goes_on_from(ours: Inputs, entry: Entry) -> bool:
    if not (ends := entry.ends):
        return False
    related = filter(entry.may_share_rows_with, ours.having(keys_of_ends(ends)))
    return any(
        surely_overlap(own, ends) or any(j.is_telling or ends.has_times for j in joints(own, ends))
        for own in filter(None, (each.ends for each in related))
    )
