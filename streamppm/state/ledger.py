"""Which files a state has read, known by their content, and how far."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from streamppm.errors import StateError
from streamppm.estimators.results import Note
from streamppm.state.fingerprints import PREFIX_SIZES, digests_of, look_at
from streamppm_connectors.formats.files import LogFile
from streamppm_connectors.formats.table import Bookmark
from streamppm_connectors.tally import Tally

FIRST_PREFIX = str(PREFIX_SIZES[0])


@dataclass(eq=False)
class Entry:
    path: str
    stamp: list[Any]  # size and times: while they hold, the file need not be hashed again
    folders: dict[str, str | None]  # Hive's name=value folders, which are part of its rows
    versions: dict[str, str]  # the digest at each size that was read
    marks: dict[str, str]  # the digest of each prefix of PREFIX_SIZES
    bookmark: list[Any] | None = None  # for text
    learned: dict[str, Any] = field(default_factory=dict)  # from the rows above the bookmark

    @property
    def size(self) -> int:
        return max(map(int, self.versions))

    @property
    def waiting(self) -> bool:
        return self.bookmark is not None and Bookmark(*self.bookmark).waiting

    def fits(self, other: Self) -> bool:
        return all(other.folders.get(name, value) == value for name, value in self.folders.items())

    def starts_like(self, other: Self) -> bool:
        """Whether two texts agree on every prefix that both reach: half the shorter, at least."""
        common = self.marks.keys() & other.marks.keys()
        alike = bool(common) and all(self.marks[size] == other.marks[size] for size in common)
        return alike and self.bookmark is not None and self.fits(other)


class Ledger:
    def __init__(self, inputs: Iterable[Mapping[str, Any]]) -> None:
        self._entries = [Entry(**entry) for entry in inputs]
        self._by_path = {entry.path: entry for entry in self._entries}
        self._by_content: dict[tuple[str, str], list[Entry]] = defaultdict(list)
        self._by_start: dict[str | None, list[Entry]] = defaultdict(list)
        for entry in self._entries:
            self._index(entry)
        self._reading: dict[Entry, str] = {}  # to the file's name
        self._in_place: set[Entry] = set()  # found where the ledger has them
        self._new: set[Entry] = set()
        self.notes: list[Note] = []

    def _index(self, entry: Entry) -> None:
        for version in entry.versions.items():
            self._by_content[version].append(entry)
        if entry.marks:
            self._by_start[entry.marks[FIRST_PREFIX]].append(entry)

    def unread(self, files: Sequence[LogFile]) -> dict[str, LogFile]:
        """By path, the files that have rows to add, each with the place to resume at."""
        sizes = sorted({*PREFIX_SIZES, *(entry.size for entry in self._entries if entry.bookmark)})
        found = []
        for file in files:
            stamp, is_still = look_at(file)
            entry = self._by_path.get(file.path)
            if entry is not None and entry.stamp == stamp and not entry.waiting:
                self._in_place.add(entry)
            elif file.size:
                digests = digests_of(file, sizes)
                marks = {size: digests[size] for size in map(str, PREFIX_SIZES) if size in digests}
                version = dict([list(digests.items())[-1]])
                now = Entry(file.path, stamp, file.folder_columns, version, marks)
                known = self._match(now, digests)
                rank = 2 if known is None else int(known is not entry)
                found.append((rank, replace(file, still_written=not is_still), now, digests))
        # A rotated log has to be found under its new name before its old name is judged.
        found.sort(key=lambda each: each[0])
        planned = [self._plan(*each[1:]) for each in found]
        return {file.path: file for file in planned if file is not None}

    def _match(self, now: Entry, digests: dict[str, str]) -> Entry | None:
        """The entry that this file is a version of, or continues."""
        for size, digest in reversed(digests.items()):
            for entry in self._by_content.get((size, digest), ()):
                continues = entry.bookmark and int(size) == entry.size
                if entry.fits(now) and (int(size) == now.size or continues):
                    return entry
        return None

    def _plan(self, file: LogFile, now: Entry, digests: dict[str, str]) -> LogFile | None:
        entry = self._match(now, digests)
        before = self._by_path.get(file.path)
        replaced = before is not None and before is not entry and before.path == file.path
        if replaced or (entry is before and entry is not None and now.size < entry.size):
            raise _changed(file, "has changed since it was read, and not only by growing")
        if entry is None:
            for other in self._by_start.get(now.marks.get(FIRST_PREFIX), ()):
                if other.starts_like(now):
                    raise _changed(file, f"is a changed or shortened copy of {other.path}")
            self._index(now)
            self._new.add(now)
            self._reading[now] = file.name
            return file

        is_copy = entry in self._in_place or entry in self._new
        if entry in self._new:
            self._note("duplicate_file", f"{file.name} is a copy of {entry.path}, and was skipped.")
        if now.size < entry.size or (now.size == entry.size and is_copy):
            return None
        if entry in self._reading:
            raise _changed(file, f"and {self._reading[entry]} both continue one file")
        grown = now.size > entry.size
        if grown and entry.path != file.path:
            self._note("continued_file", f"{file.name} continues {entry.path}: the rest was read.")
        entry.path, entry.stamp, entry.marks = now.path, now.stamp, now.marks
        entry.versions = entry.versions | now.versions
        self._in_place.add(entry)
        if not (grown or entry.waiting):
            return None
        self._index(entry)
        self._reading[entry] = file.name
        return replace(file, bookmark=Bookmark(*entry.bookmark or ()), learned=entry.learned)

    def _note(self, code: str, message: str) -> None:
        self.notes.append(Note(code, message))

    def after(self, tally: Tally) -> list[dict[str, Any]]:
        """The ledger, once the unread files have been read."""
        entries = list(self._entries)
        for entry, name in self._reading.items():
            if name in tally.bookmarks:
                entry.bookmark = list(tally.bookmarks[name])
                if entry.learned or name in tally.with_rows:
                    entry.learned = tally.learned[name]
            if entry.waiting:
                self._note(
                    "unfinished_line",
                    f"The last line of {name} has no line end and may be half written. It will "
                    "count once it ends, or once the file has been still for a minute.",
                )
            # A header alone is the start of many files, so it identifies none.
            if entry in self._new and name in tally.with_rows:
                for other in self._by_start.get(entry.marks.get(FIRST_PREFIX), ()):
                    if other is not entry and other.starts_like(entry):
                        raise StateError(
                            f"{name} and {other.path} begin with the same rows, so they seem to "
                            "be versions of one file. Give only the later one."
                        )
                entries.append(entry)
        return [vars(entry) for entry in entries]

    def overlap(self, other: Self) -> Entry | None:
        """An input of `other` that this ledger has read too, in some version."""
        for theirs in other._entries:
            same = [
                e for version in theirs.versions.items() for e in self._by_content.get(version, ())
            ]
            alike = self._by_start.get(theirs.marks.get(FIRST_PREFIX), ())
            ours = self._by_path.get(theirs.path)
            # A text shorter than every prefix cannot be told from a later version at its path.
            short = ours and ours.bookmark and not (ours.marks and theirs.marks)
            if (
                any(e.fits(theirs) for e in same)
                or any(e.starts_like(theirs) for e in alike)
                or short
            ):
                return theirs
        return None


def _changed(file: LogFile, how: str) -> StateError:
    return StateError(
        f"{file.name} {how}, so its rows cannot be told from those already counted. Restore it, "
        "put the new rows in a file of their own, or build a new state."
    )
