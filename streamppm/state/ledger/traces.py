"""What the witnesses of earlier files, found among new rows, say of those rows."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from streamppm.state.ledger.entries import Entry, Inputs, key_of
from streamppm.state.ledger.lineage import starts_of
from streamppm.state.ledger.plan import FEW_ROWS, Plan
from streamppm.state.ledger.row_prints import WITNESSES, RowPrint, Sighting

MOST_RUNS, SOME_RUNS = 0.75, 3  # of a file's, found in another: a share, and a number
SOME_WITNESSES = 8  # that two files share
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
        if rows and rows.count and entry not in own and any(entry.fits(now) for _, now in readers):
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


def overlapping(rows: RowPrint, traces: list[Trace]) -> tuple[list[Trace], list[Trace]]:
    """The earlier files that surely lie among these rows, and those that may, if only in part."""
    large = [trace for trace in traces if trace.print.count >= FEW_ROWS]
    sure = [trace for trace in large if trace.is_in_order]
    gone = [trace for trace in large if trace.is_gone and trace.share == 1]
    sure += gone if sum(trace.print.count for trace in gone) <= rows.count else []
    # Rows that recur within a file also recur from file to file.
    least_share = 0.5 if rows.rows.total() <= 1.2 * len(rows.rows) else 0.75
    likely = [trace for trace in large if trace.share >= least_share]
    likely += [trace for trace in traces if trace.is_in_order or trace.runs >= SOME_RUNS]
    likely += [trace for trace in traces if trace.is_gone and trace.share == 1]
    return sure, likely + exact_sources(rows, traces)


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
        runs = entry.print.runs if entry.print and not by_path else set()
        sharing = (own.print for own in ours.having(runs) if own.fits(entry))
        if len({run for each in sharing if each for run in each.runs & runs}) >= SOME_RUNS:
            return entry
        if entry.print and not by_path:
            parts = (own for own in ours.having(entry.print.rows) if own.fits(entry))
            shared = (own.print.witnesses_within(entry.print) for own in parts if own.print)
            if sum(shared) >= WITNESSES:
                return entry
    return None


def overlapping_pairs(prints: Sequence[RowPrint]) -> Iterator[tuple[int, int]]:
    """Files of one update were not known to each other, but may share their witnesses."""
    first_holder: dict[int, int] = {}
    covered = Counter[int]()  # by file, its witnesses that smaller files account for
    for own in sorted(range(len(prints)), key=lambda number: -prints[number].count):
        rows = prints[own]
        runs = Counter(first_holder.setdefault(run, own) for run in rows.runs)
        others = {other for other, shared in runs.items() if shared >= SOME_RUNS}
        for other in {first_holder.setdefault(row, own) for row in rows.rows} - {own}:
            covered[other] += (shared := rows.witnesses_within(prints[other]))
            if covered[other] - shared < SOME_WITNESSES <= covered[other]:
                others.add(other)
        for length in range(1, len(rows.opening) + 1):  # a tiny file may be how another began
            other = first_holder.setdefault(key_of(rows.opening[:length]), own)
            if length == len(rows.opening) and rows.count < FEW_ROWS:
                others.add(other)
        yield from ((own, other) for other in sorted(others - {own}))
