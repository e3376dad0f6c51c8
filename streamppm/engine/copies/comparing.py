"""Compares the files that one run has read with each other."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from streamppm.engine.copies.file_ends import FileEnds
from streamppm.engine.copies.fingerprints import FEW_ROWS, NEARLY_ALL, WITNESSES, Fingerprint
from streamppm.errors import InputError, RunWarning
from streamppm_connectors.reading import Part

MOST_HOLDERS = 32  # of one hash. A row that more files hold is a habit of the log.
COUNT_ALL = "To count every row, give --identity path."
DATED = re.compile(r"(?i)(year|month|week|day|hour)=|[^=]*=(19|20)\d\d-?[01]\d")
Folders = Mapping[str, str | None]


@dataclass(frozen=True, eq=False)
class ReadFile:
    name: str
    fingerprint: Fingerprint
    ends: FileEnds
    folders: Folders
    part: Part | None  # if it can be read again

    def fits(self, other: "ReadFile") -> bool:
        return folders_agree(
            self.folders, other.folders, self.ends.has_times and other.ends.has_times
        )


Resembling = Mapping[ReadFile, Sequence[ReadFile]]  # by file, the counted files that are like it


def folders_agree(ours: Folders, theirs: Folders, have_times: bool = False) -> bool:
    """Hive's folders are part of a file's rows, but a date says nothing more of rows with times."""
    return all(
        theirs.get(name, value) == value or (have_times and bool(DATED.match(f"{name}={value}")))
        for name, value in ours.items()
    )


def related(
    files: Sequence[ReadFile], keys_of: Callable[[ReadFile], Iterable[int]]
) -> dict[ReadFile, list[ReadFile]]:
    """For each that shares a key with others, those. Of many files, few come to be compared."""
    keys = [set(keys_of(file)) for file in files]
    flat = np.fromiter(chain.from_iterable(keys), np.uint64)
    owners = np.repeat(np.arange(len(files)), list(map(len, keys)))
    flat, owners = flat[order := np.argsort(flat, kind="stable")], owners[order]
    found: dict[int, set[int]] = defaultdict(set)
    for gap in range(1, MOST_HOLDERS):  # the holders that are nearest in the order of the files
        if not len(pairs := np.flatnonzero(flat[gap:] == flat[:-gap])):
            break
        links = np.unique(owners[pairs] * len(files) + owners[pairs + gap])
        for one, other in zip(*(each.tolist() for each in divmod(links, len(files))), strict=True):
            found[one].add(other)
            found[other].add(one)
    return {
        files[own]: [files[other] for other in sorted(found[own]) if files[own].fits(files[other])]
        for own in sorted(found)
    }


def copies_among(files: Sequence[ReadFile]) -> dict[ReadFile, list[ReadFile]]:
    """Those whose rows are exactly an earlier one's, or several others', with those."""
    copies: dict[ReadFile, list[ReadFile]] = {}
    originals: dict[tuple[int, int], list[ReadFile]] = defaultdict(list)
    for file in files:
        alike = originals[file.fingerprint.count, file.fingerprint.total]
        if same := [each for each in alike if each.fits(file) and _adds_up(file, [each])]:
            copies[file] = same[:1]
        else:
            alike.append(file)
    rest = [file for file in files if file not in copies]
    others = related(rest, lambda file: (witness[0] for witness in file.fingerprint.witnesses))
    rows = sum(file.fingerprint.count for file in rest)
    for file in sorted(others, key=lambda file: -file.fingerprint.count):
        parts = rest if 2 * file.fingerprint.count == rows else others[file]
        parts = [
            each
            for each in parts
            if each.fingerprint.count < file.fingerprint.count and each.fits(file)
        ]
        if file.fingerprint.count >= FEW_ROWS and _adds_up(file, parts):
            copies[file] = parts
    return copies


def _adds_up(whole: ReadFile, parts: Sequence[ReadFile]) -> bool:
    if sum(part.fingerprint.total for part in parts) % 2**64 != whole.fingerprint.total:
        return False
    have_times = all(part.ends.clock == whole.ends.clock for part in parts)
    return not have_times or sum(part.ends.total for part in parts) % 2**64 == whole.ends.total


def sharing_among(files: Sequence[ReadFile]) -> InputError | None:
    """The refusal of two that hold the same rows, beyond chance, among others."""
    others = related(files, lambda file: (witness[0] for witness in file.fingerprint.witnesses))
    holders = Counter(stamp for file in others for stamp in file.fingerprint.stamps)
    for file, near in others.items():
        rows, in_parts = file.fingerprint, Counter[int]()
        near = [each for each in near if not each.fingerprint.is_repeated_by(rows)]
        found = [
            each for each in near if rows.shares_runs(each.fingerprint.rows, each.fingerprint.runs)
        ]
        rare = {stamp for stamp in rows.stamps if holders[stamp] <= 3 and not rows.recur}
        found += [each for each in near if 2 * len(rare & {*each.fingerprint.stamps}) >= WITNESSES]
        for part in (each for each in near if each.fingerprint.count <= rows.count):
            in_parts.update(part.fingerprint.rows)
            shared = sum(rows.rows[row] == times for row, times in part.fingerprint.rows.items())
            if min(shared, part.fingerprint.witnesses_within(rows)) >= 0.75 * WITNESSES:
                found.append(part)
        if len(rows.rows) == WITNESSES and rows.share_among(in_parts) >= NEARLY_ALL:
            found += near
        if found:
            return shared_rows(file, found[0])
    return None


def shared_rows(file: ReadFile, other: ReadFile) -> InputError:
    return InputError(
        f"{file.name} and {other.name} share some rows, which cannot be told from the rest and "
        f"would count twice. Leave out {file.name}, and put its other rows in a file of their own. "
        f"{COUNT_ALL}"
    )


def resemblance(name: str, others: str) -> RunWarning:
    return RunWarning(
        "overlapping_file",
        f"{name} resembles {others}, as it may by chance, and all its rows were counted. If "
        "some are copies, take them out.",
    )


def some_of(names: Sequence[str]) -> str:
    return " and ".join(names) if len(names) < 3 else f"{names[0]} and {len(names) - 1} more"
