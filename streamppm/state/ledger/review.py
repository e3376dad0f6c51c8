"""Judges the files that an update has read by their rows, and enters them in the ledger."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from streamppm.errors import StateError
from streamppm.estimators.results import Note
from streamppm.state.ledger.entries import WITHOUT_PRINT, Entry, key_of, name_of
from streamppm.state.ledger.lineage import Arrival, starts_of, turn_of
from streamppm.state.ledger.plan import COUNT_IT, FEW_ROWS, Assignment, Plan
from streamppm.state.ledger.row_prints import RUN, RowPrint, Sighting
from streamppm.state.ledger.traces import (
    Trace,
    exact_sources,
    overlapping,
    overlapping_pairs,
    traces_in,
)
from streamppm_connectors.tally import Tally

OWN_FILE = "put its new rows in a file of their own"


class Review:
    def __init__(
        self, plan: Plan, tally: Tally, sightings: Mapping[str, Sighting], has_batch_id: bool
    ) -> None:
        self._plan, self._tally, self._notes = plan, tally, plan.notes
        self._unjudged = {
            a: sightings.get(a.file.name, Sighting()) for a in plan.assignments.values()
        }
        self.recounted: set[str] = set()  # the paths of files that had only rows already counted
        self.overlap: StateError | None = None
        self._compacted: set[Entry] = set()
        for assignment, sighting in self._unjudged.items():
            assignment.arrival.now.print = sighting.print
            self._move_bookmark(assignment)
        for arrival, before in plan.replaced:
            self._judge_replacement(arrival, before, sightings.get(arrival.file.name), has_batch_id)
        for assignment in list(self._unjudged):
            self._skip_if_compacted([assignment])
        if len(group := [each for each, sighting in self._unjudged.items() if sighting.rows]) > 1:
            self._skip_if_compacted(group)
        self._refuse_changed_copies()
        self._judge_overlap()
        self._warn_of_overlap_among_new()
        self._enter()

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
        self._notes.append(Note(code, message))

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
                f"cannot be told from those already counted. Restore it, and {OWN_FILE}. If all "
                "its rows are new, rename it, or give a new --batch-id."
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
            self._unjudged[group[0]] = Sighting(self._unjudged[group[0]].print)
        seen, traces = self._traces(group)
        if not (sources := exact_sources(seen.print, traces)):
            return
        first, by_path = sources[0], self._plan.by_path
        if by_path and not self._compacted.isdisjoint(source.entry for source in sources):
            return  # they cannot have become two files, so this one is an equal day
        self._compacted |= {source.entry for source in sources}
        are_gone = all(source.is_gone for source in sources)
        is_certain = are_gone and len(sources) + len(group) > 2
        if len(sources) > 1:
            is_likely = seen.print.count >= RUN or any(source.is_gone for source in sources)
        else:
            is_joined = not group[0].is_new and (are_gone or group[0].from_elsewhere)
            is_likely = is_joined or (
                (first.is_in_order or are_gone) and seen.print.count >= FEW_ROWS
            )
        if not (is_certain or (is_likely and not by_path)):
            return
        for assignment in group:
            del self._unjudged[assignment]
            self.recounted.add(assignment.file.path)
            if assignment.is_new:
                assignment.entry.print = RowPrint()
                assignment.entry.copy_of = None if is_certain else first.entry.path
        names = _some([each.file.name for each in group])
        fix = COUNT_IT if group[0].is_new and not is_certain else ""
        self._warn(
            "compacted_file",
            f"The rows to add from {names} are exactly those read before from "
            f"{_some([source.entry.path for source in sources])}, and were skipped. {fix}".strip(),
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
            starts = starts_of(now) if assignment.is_new and name in self._tally.with_rows else []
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
        if not (group := [each for each, sighting in self._unjudged.items() if sighting.rows]):
            return
        seen, traces = self._traces(group)
        sure, likely = overlapping(seen.print, traces)
        begun = {entry for each in group for entry in each.arrival.matches}
        likely += [trace for trace in traces if trace.has_all_rows and trace.entry in begun]
        if not (found := sure or likely):
            return
        witnesses = {row for trace in found for row in trace.print.rows}
        names = [each.file.name for each in group if witnesses & self._unjudged[each].rows.keys()]
        name, sources = ", ".join(names), _some([*dict.fromkeys(t.entry.path for t in found)])
        if sure and not self._plan.by_path:
            self.overlap = StateError(
                f"{name}: rows that were read before from {sources} lie among others here, as if "
                "they had been compacted together. Leave all of this out, and put the new rows in "
                "a file of their own. To count every row, give --identity path."
            )
        self._warn(
            "overlapping_file",
            f"{name}: some rows seem to have been read before, from {sources}. They were counted, "
            "so if they are the same rows, they now count twice.",
        )

    def _warn_of_overlap_among_new(self) -> None:
        read = list(self._unjudged)
        for numbers in overlapping_pairs([each.print for each in self._unjudged.values()]):
            one, other = (read[number].arrival for number in numbers)
            if one.now.versions != other.now.versions and other.now.fits(one.now):
                self._warn(
                    "overlapping_file",
                    f"{one.file.name} and {other.file.name} seem to share rows. Both were "
                    "counted, so if they are the same rows, they count twice.",
                )

    def _enter(self) -> None:
        plan, with_rows = self._plan, self._tally.with_rows
        # A header alone is the start of many files, so it identifies none.
        blank = {
            e for e, a in plan.assignments.items() if a.is_new and a.file.name not in with_rows
        }
        for entry, assignment in plan.assignments.items():
            if assignment.is_new and entry not in blank:
                plan.inputs.add(entry)
            elif entry.print and not assignment.is_new and assignment in self._unjudged:
                entry.print += self._unjudged[assignment].print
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


def _some(paths: Sequence[str]) -> str:
    names = list(map(name_of, paths))
    return " and ".join(names) if len(names) < 3 else f"{names[0]} and {len(names) - 1} more"
