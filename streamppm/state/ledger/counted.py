"""The files that a state has counted, as those that new files are compared with."""

import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise

from streamppm.engine.copies.comparing import ReadFile
from streamppm.engine.copies.file_ends import FileEnds
from streamppm.engine.copies.fingerprints import Fingerprint
from streamppm.engine.copies.sink import FingerprintSink, Sighting
from streamppm.errors import InputError
from streamppm.state.ledger.entries import Entry, keys_of_ends
from streamppm.state.ledger.plan import Plan
from streamppm_connectors.formats.files import LogFile
from streamppm_connectors.log import Log
from streamppm_connectors.sources.files import part_of


class Counted:
    def __init__(self, plan: Plan, log: Log) -> None:
        self._plan, self._log = plan, log
        self._unindexed: list[Entry] = []

    def learn_missing_ends(self) -> None:
        """Reads again the files that a new one may overlap, if their ends are not known."""
        plan = self._plan
        for entry in () if plan.by_path else self._predecessors():
            is_missing = entry.ends is None and entry.versions and not entry.waiting
            if is_missing and entry not in plan.assignments and (part := self.file_of(entry).part):
                (sink := FingerprintSink([part.origin])).open()
                with suppress(InputError):
                    self._log.read_again(part, sink.add)
                    entry.ends = sink.close(1).get(part.origin, Sighting()).ends
                    self._unindexed.append(entry)

    def _predecessors(self) -> Iterable[Entry]:
        """Those that a new file most likely goes on from: by their names, and by their arrival."""
        plan, new = self._plan, {each.file.path for each in self._plan.assignments.values()}
        paths = [
            one for one, next_one in pairwise(plan.listed) if next_one in new and one not in new
        ]
        return dict.fromkeys(filter(None, [*map(plan.inputs.at, paths), plan.inputs.newest]))

    def resembling(self, file: ReadFile, own: Entry) -> list[ReadFile]:
        keys = set(keys_of_ends(file.ends))
        near = self._plan.inputs.having([*keys, *file.fingerprint.stamps])
        near += [e for e in self._unindexed if e.ends and keys.intersection(keys_of_ends(e.ends))]
        return list(
            filter(file.fits, (self.file_of(e) for e in dict.fromkeys(near) if e is not own))
        )

    def file_of(self, entry: Entry) -> ReadFile:
        file = self._plan.listed.get(entry.path)
        if file is None and os.path.isfile(entry.path):
            file = LogFile(entry.path, entry.path, os.path.getsize(entry.path))
        is_there = file is not None and self._plan.is_in_place(entry)
        part = part_of(replace(file, learned=entry.learned)) if file and is_there else None
        rows, ends = entry.fingerprint or Fingerprint(), entry.ends or FileEnds()
        return ReadFile(entry.name, rows, ends, entry.folders, part)
