"""Judges the files that an update has read by their rows, and enters them in the ledger."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from streamppm.engine.copies.comparing import (
    COUNT_ALL,
    ReadFile,
    copies_among,
    resemblance,
    sharing_among,
    some_of,
)
from streamppm.engine.copies.file_ends import FileEnds
from streamppm.engine.copies.once import REPEATED
from streamppm.engine.copies.overlaps import Overlaps
from streamppm.engine.copies.periods import Periods
from streamppm.engine.copies.row_prints import FEW_ROWS, RUN, RowPrint
from streamppm.engine.copies.sink import Sighting
from streamppm.errors import RunWarning, StateError, StreamPPMError
from streamppm.state.ledger.counted import Counted
from streamppm.state.ledger.entries import WITHOUT_PRINT, Entry, key_of, name_of
from streamppm.state.ledger.lineage import Arrival, starts_of, turn_of
from streamppm.state.ledger.plan import COUNT_IT, Assignment, Plan
from streamppm.state.ledger.traces import Trace, exact_sources, overlapping, traces_in
from streamppm_connectors.log import Log
from streamppm_connectors.sources.files import part_of
from streamppm_connectors.tally import Tally

OWN_FILE = "put its new rows in a file of their own"


class Review:
    """First it finds what to leave out. Once that has been left out, it can `conclude`."""

    def __init__(
        self, plan: Plan, tally: Tally, sightings: Mapping[str, Sighting], has_batch_id: bool
    ) -> None:
        self._plan, self._tally, self._warnings = plan, tally, plan.warnings
        self._unjudged = {
            a: sightings.get(a.file.name, Sighting()) for a in plan.assignments.values()
        }
        self.recounted: set[str] = set()  # the paths of files that had only rows already counted
        self.kept: dict[str, range] = {}  # the rows to count, of files that overlap another
        self._refusal: StreamPPMError | None = None
        self._counted: Counted | None = None
        self._compacted: set[Entry] = set()
        self._as_read = {each: each.file for each in self._unjudged}  # before the bookmarks move
        for assignment, sighting in self._unjudged.items():
            assignment.arrival.now.print = sighting.print
            self._move_bookmark(assignment)
        for arrival, before in plan.replaced:
            self._judge_replacement(arrival, before, sightings.get(arrival.file.name), has_batch_id)
        for assignment in list(self._unjudged):
            self._skip_if_compacted([assignment])
        if len(group := [each for each, sighting in self._unjudged.items() if sighting.rows]) > 1:
            self._skip_if_compacted(group)
        files = self._files()
        for copy, sources in copies_among(list(files)).items():
            self._skip([files[copy]], [files[each].entry.path for each in sources], False)

    def _files(self) -> dict[ReadFile, Assignment]:
        """Those to compare by their rows. The rows that known files have gained come first."""
        read = [] if self._plan.by_path else sorted(self._unjudged, key=lambda each: each.is_new)
        return {
            ReadFile(file.name, seen.print, seen.ends, each.entry.folders, part_of(file)): each
            for each, file in ((each, self._as_read[each]) for each in read)
            if (seen := self._unjudged[each]).print.count
        }

    def cut_overlaps(self, log: Log) -> None:
        """A new file gives way to what a known one has gained, as to what it had."""
        files, near = self._files(), {}
        self._counted = counted = Counted(self._plan, log)
        grown: dict[int, list[ReadFile]] = defaultdict(list)
        for file, own in files.items():
            near[file] = counted.resembling(file, own.entry)
            if own.is_new:
                others = dict.fromkeys(each for key in file.ends.keys for each in grown[key])
                near[file] += filter(file.fits, others)
            else:
                whole = counted.file_of(own.entry)
                for each in (file, replace(whole, ends=whole.ends + file.ends)):
                    for key in each.ends.keys:
                        grown[key].append(each)
        overlaps = Overlaps(log, [file for file, own in files.items() if own.is_new], near)
        self.kept, self._refusal = overlaps.kept, overlaps.refusal
        self._warnings += [RunWarning(*each) for each in overlaps.warnings]

    def conclude(
        self, log: Log | None, sightings: Mapping[str, Sighting], may_repeat: bool
    ) -> None:
        """`sightings` are of the rows that count. `may_repeat` allows uncut overlaps."""
        whole = {each: seen.ends for each, seen in self._unjudged.items()}
        for assignment in (each for each in self._unjudged if each.file.name in self.kept):
            self._unjudged[assignment] = seen = sightings.get(assignment.file.name, Sighting())
            assignment.arrival.now.print = seen.print
        self._refuse_changed_copies()
        self._judge_overlap()
        if refusal := self._refusal or sharing_among(list(self._files())) or self._by_period(log):
            if not may_repeat:
                raise refusal
            self._warn("overlapping_file", REPEATED)
        self._enter(whole)

    def _by_period(self, log: Log | None) -> StreamPPMError | None:
        if log is None or self._counted is None:
            return None
        files = self._files()
        near = {file: self._counted.resembling(file, own.entry) for file, own in files.items()}
        periods = Periods(log, list(files), near)
        self._warnings += [RunWarning(*each) for each in periods.warnings]
        return periods.refusal

    def _move_bookmark(self, assignment: Assignment) -> None:
        entry, name, tally = assignment.entry, assignment.file.name, self._tally
        if name in tally.bookmarks:
            entry.bookmark = list(tally.bookmarks[name])
            if entry.learned or name in tally.with_rows:
                entry.learned = tally.learned[name]
        if entry.waiting:
            self._warn(
                "unfinished_line",
                f"The last line of {name} has no line end and may be half written. It will "
                "count once it ends, or once the file has been still for a minute.",
            )

    def _warn(self, code: str, message: str) -> None:
        self._warnings.append(RunWarning(code, message))

    def _judge_replacement(
        self, arrival: Arrival, before: Entry, sighting: Sighting | None, has_batch_id: bool
    ) -> None:
        now, name, old = arrival.now, arrival.file.name, before.print or RowPrint()
        is_rotated_out = turn_of(now.path, self._plan.listed) is not None
        # Without a print of the old rows, an editor's new file cannot be told from a new day's.
        has_moved = old.count and now.inode and before.inode and now.inode != before.inode
        is_another = has_batch_id or has_moved or is_rotated_out
        has_rows = name in self._tally.with_rows or arrival.matches
        is_edited = sighting is not None and (
            not old.runs.isdisjoint(sighting.runs)
            or old.share_among(sighting.rows) >= 0.5
            or sighting.print.opening_pairs == old.opening_pairs
        )
        is_cut = now.size < before.size and arrival.equals(before)
        if has_rows and (not is_another or is_cut or (is_edited and not has_batch_id)):
            raise StateError(
                f"{name} has changed since it was read, and not only by growing, so its rows "
                f"cannot be told from those already counted. Restore it, and {OWN_FILE}. If it "
                "has only lost rows, such as forgotten users', leave it out. If all its rows are "
                "new, rename it, or give a new --batch-id."
            )
        if is_rotated_out:
            return
        self._warn(
            "replaced_file",
            f"{name} was begun anew, and the file that had its name was not found. All its rows "
            "were taken as new. If the old one had grown since the last update, give it too.",
        )

    def _traces(self, group: Sequence[Assignment]) -> tuple[Sighting, list[Trace]]:
        seen = sum((self._unjudged[each] for each in group), Sighting())
        readers = [(each.entry, each.arrival.now) for each in group]
        return seen, traces_in(seen, readers, self._plan)

    def _skip_if_compacted(self, group: Sequence[Assignment]) -> None:
        """Skips files whose rows are exactly those of some earlier files."""
        if self._plan.by_path and len(group) == 1 and self._is_an_equal_day(group[0]):
            own = self._unjudged[group[0]]
            self._unjudged[group[0]] = Sighting(own.print, own.ends)
        seen, traces = self._traces(group)
        if not (sources := exact_sources(seen.print, traces)):
            return
        by_path = self._plan.by_path
        if by_path and not self._compacted.isdisjoint(source.entry for source in sources):
            return  # they cannot have become two files, so this one is an equal day
        self._compacted |= {source.entry for source in sources}
        are_gone = all(source.is_gone for source in sources)
        is_certain = are_gone and len(sources) + len(group) > 2
        if len(sources) > 1:
            is_likely = seen.print.count >= RUN or any(source.is_gone for source in sources)
        else:
            is_joined = not group[0].is_new and (are_gone or group[0].from_elsewhere)
            is_likely = is_joined or group[0].is_new or seen.print.count >= FEW_ROWS
        if is_certain or (is_likely and not by_path):
            self._skip(group, [source.entry.path for source in sources], is_certain)

    def _skip(self, group: Sequence[Assignment], sources: list[str], is_certain: bool) -> None:
        for assignment in group:
            ends = self._unjudged.pop(assignment).ends
            self.recounted.add(assignment.file.path)
            _extend(assignment.entry, RowPrint(), ends)
            if assignment.is_new:
                assignment.entry.print = RowPrint()
                assignment.entry.copy_of = None if is_certain else sources[0]
        names = _some([each.file.name for each in group])
        fix = COUNT_IT if group[0].is_new and not is_certain else ""
        self._warn(
            "compacted_file",
            f"The rows to add from {names} are exactly those of {_some(sources)}, and were "
            f"skipped. {fix}".strip(),
        )

    def _is_an_equal_day(self, assignment: Assignment) -> bool:
        """It cannot be the other file, renamed or compacted, since that one is still there."""
        arrival = assignment.arrival
        equals = filter(arrival.equals, arrival.matches)
        return assignment.is_new and any(map(self._plan.is_in_place, equals))

    def _refuse_changed_copies(self) -> None:
        begun: dict[int, list[Entry]] = defaultdict(list)
        for assignment in () if self._plan.by_path else self._unjudged:
            now, name = assignment.arrival.now, assignment.file.name
            is_whole = assignment.is_new and name in self._tally.with_rows and name not in self.kept
            starts = starts_of(now) if is_whole else []
            # Its opening rows are part of the key, or files under one long header would be slow.
            keys = [key_of(start, now.print and now.print.opening) for start in starts]
            for other in [*self._plan.inputs.having(starts), *(e for k in keys for e in begun[k])]:
                if other.starts_like(now):
                    raise StateError(
                        f"{name} is a changed or shortened copy of {name_of(other.path)}, so its "
                        f"rows cannot be told from that one's. Leave it out, and {OWN_FILE}. If "
                        "all its rows are new, give --identity path."
                    )
            for key in keys:
                begun[key].append(now)

    def _judge_overlap(self) -> None:
        """Each file by itself, since a habit would add up over many."""
        group = [each for each, sighting in self._unjudged.items() if sighting.rows]
        for some in [*([each] for each in group), *([group] if len(group) > 1 else [])]:
            seen, traces = self._traces(some)
            if len(some) > 1:  # among which a file that is gone may have been split
                traces = [trace for trace in traces if trace.is_gone]
            sure, likely = overlapping(seen, traces)
            if not (found := sure or likely) or (len(some) > 1 and not sure):
                continue
            name = _some([each.file.name for each in some])
            sources = some_of([trace.entry.name for trace in found])
            if sure and not self._plan.by_path:
                self._refusal = self._refusal or StateError(
                    f"{name}: rows that were read before from {sources} lie among others here, "
                    "and would count twice. Leave all of this out, and put the new rows in a file "
                    f"of their own. {COUNT_ALL}"
                )
                return
            self._warn("overlapping_file", resemblance(name, sources))

    def _enter(self, whole: Mapping[Assignment, FileEnds]) -> None:
        plan, with_rows = self._plan, self._tally.with_rows
        # A header alone is the start of many files, so it identifies none.
        blank = {
            e for e, a in plan.assignments.items() if a.is_new and a.file.name not in with_rows
        }
        for entry, assignment in plan.assignments.items():
            if assignment.is_new and entry not in blank:
                plan.inputs.add(entry)
            if seen := self._unjudged.get(assignment):
                _extend(entry, RowPrint() if assignment.is_new else seen.print, whole[assignment])
        for arrival, original in (each for each in plan.copies if each[1] not in blank):
            plan.enter_copy(arrival, original)
        if any(each.print.count for each in self._unjudged.values()):
            self._warn_of_vanished()

    def _warn_of_vanished(self) -> None:
        older = self._plan.inputs.having([WITHOUT_PRINT])
        if gone := [entry for entry in older if not self._plan.is_in_place(entry)]:
            self._warn(
                "overlapping_file",
                f"An earlier release read {_some([entry.path for entry in gone])}, now gone, and "
                "kept no fingerprint of the rows. If they were compacted into a file that was "
                "read just now, they count twice.",
            )
        for entry in gone:
            entry.print = RowPrint()


def _extend(entry: Entry, rows: RowPrint, ends: FileEnds) -> None:
    entry.print = entry.print and entry.print + rows
    entry.ends = entry.ends and entry.ends + ends


def _some(paths: Sequence[str]) -> str:
    return some_of(list(map(name_of, paths)))
