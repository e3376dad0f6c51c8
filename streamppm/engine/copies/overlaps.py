"""Cuts from a file the rows with which it goes on from another, once they are proved the same."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from streamppm.engine.copies.comparing import (
    COUNT_ALL,
    ReadFile,
    Resembling,
    related,
    resemblance,
    shared_rows,
)
from streamppm.engine.copies.file_ends import Joint, joints
from streamppm.engine.copies.fingerprints import FEW_ROWS
from streamppm.engine.copies.hashing import row_hashes
from streamppm.errors import InputError, RunWarning
from streamppm_connectors.cells import Cells
from streamppm_connectors.reading import Log

MOST_TRIED = 3  # of a file's joints at one end, since each may cost a reading
USUAL_ECHOES = 1 / 50  # past this, a double click is likelier to straddle two files than an overlap
COARSE_ECHOES = 1 / 5000  # an export by dates hardly ever overlaps by less than a day


class Overlap(NamedTuple):
    file: ReadFile
    other: ReadFile
    joint: Joint
    is_at_start: bool  # of the file, and so at the end of the other

    @property
    def is_all_of_file(self) -> bool:
        return self.joint.rows == self.file.ends.count

    @property
    def warning(self) -> RunWarning:
        own, theirs = ("starts", "last") if self.is_at_start else ("ends", "first")
        rows = "row" if self.joint.rows == 1 else f"{self.joint.rows:,} rows"
        shared = f"the {theirs} {rows} of {self.other.name}"
        done = f"{own} with {shared}, so only the rest was counted"
        if self.is_all_of_file:
            done = f"holds only {shared}, and was skipped"
        return RunWarning("continued_file", f"{self.file.name} {done}. {COUNT_ALL}")

    @property
    def may_be_chance(self) -> bool:
        own, theirs, rows = self.file.ends, self.other.ends, self.joint.rows
        if not (own.has_times and theirs.has_times):
            return rows < FEW_ROWS
        echoes = (own.echoes + theirs.echoes) / (own.count + theirs.count)
        usual = COARSE_ECHOES if own.is_coarse else USUAL_ECHOES
        return rows < FEW_ROWS and echoes ** (2 * rows - 1) > usual

    def rows_in(self, file: ReadFile) -> range:
        count, rows = file.ends.count, self.joint.rows
        return (
            range(rows) if (file is self.file) == self.is_at_start else range(count - rows, count)
        )


class Overlaps:
    """Among the files of a run, and with the `counted` files that each is known to resemble."""

    def __init__(self, log: Log, files: Sequence[ReadFile], counted: Resembling) -> None:
        self._log = log
        self.proved: list[Overlap] = []
        self.refusal: InputError | None = None
        self._by_chance: list[RunWarning] = []
        others = related(files, lambda file: file.ends.keys)
        repeated: set[ReadFile] = set()  # wholly, so that their rows are counted elsewhere
        place = {file: number for number, file in enumerate(files)}
        for file in sorted({*others, *counted}, key=lambda file: (file.ends.count, file.name)):
            near = [each for each in others.get(file, ()) if each not in repeated]
            self._cut(_candidates(file, [*counted.get(file, ()), *near], is_at_start=True))
            # A shortened copy gives way, or under `last` its old rows would outdate the newer ones.
            earlier = [each for each in near if place[each] < place[file]]
            copies = (each for each in _candidates(file, earlier, False) if each.is_all_of_file)
            self._cut([*_candidates(file, counted.get(file, ()), is_at_start=False), *copies])
            if self.proved and self.proved[-1].is_all_of_file:
                repeated.add(self.proved[-1].file)

    def _cut(self, candidates: Iterable[Overlap]) -> None:
        found = sorted(candidates, key=lambda each: (-each.joint.rows, each.other.part is None))
        for overlap in found[:MOST_TRIED]:
            file = overlap.file
            has_times = file.ends.has_times and overlap.other.ends.has_times
            is_same = self._is_same(overlap)
            if overlap.may_be_chance:
                if is_same:
                    self._by_chance.append(resemblance(file.name, overlap.other.name))
                return
            # Without times, only a whole file is surely a copy: people do repeat themselves.
            is_whole = overlap.joint.rows in (file.ends.count, overlap.other.ends.count)
            if is_same and (has_times or is_whole):
                self.proved.append(overlap)
                return
            if is_same or overlap.joint.is_telling or (has_times and is_same is None):
                self.refusal = self.refusal or shared_rows(file, overlap.other)
                return

    def _is_same(self, overlap: Overlap) -> bool | None:
        """None if the other file is gone."""
        theirs = self._total_of(overlap.other, overlap.rows_in(overlap.other))
        if theirs is None:
            return None
        return theirs == self._total_of(overlap.file, overlap.rows_in(overlap.file))

    def _total_of(self, file: ReadFile, rows: range) -> int | None:
        if (known := file.ends.total_of(rows)) is not None or file.part is None:
            return known
        total = done = 0

        def add(cells: Cells) -> None:
            nonlocal total, done
            total += int(row_hashes(cells)[1][max(rows.start - done, 0) : rows.stop - done].sum())
            if (done := done + len(cells.user)) >= rows.stop:
                raise _Enough

        with suppress(_Enough, InputError):
            self._log.read_again(file.part, add)
        return total % 2**64 if done >= rows.stop else None

    @property
    def warnings(self) -> list[RunWarning]:
        return [overlap.warning for overlap in self.proved] + self._by_chance[:1]

    @property
    def kept(self) -> dict[str, range]:
        """By the file's name, the rows to count."""
        kept: dict[str, range] = {}
        for overlap in self.proved:
            rows = kept.get(overlap.file.name, range(sys.maxsize))
            cut = overlap.rows_in(overlap.file)
            ends = (cut.stop, rows.stop) if overlap.is_at_start else (rows.start, cut.start)
            kept[overlap.file.name] = range(*ends)
        return kept


class _Enough(Exception):
    """Ends a reading early."""


def _candidates(file: ReadFile, others: Sequence[ReadFile], is_at_start: bool) -> Iterator[Overlap]:
    for other in others:
        ends = (other.ends, file.ends) if is_at_start else (file.ends, other.ends)
        for joint in dict(joints(*ends)).items():
            yield Overlap(file, other, Joint(*joint), is_at_start)
