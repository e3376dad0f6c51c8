"""Reads a log of several files so that the rows which they share count once."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from streamppm.engine.copies.comparing import (
    COUNT_ALL,
    ReadFile,
    copies_among,
    sharing_among,
    some_of,
)
from streamppm.engine.copies.overlaps import Overlaps
from streamppm.engine.copies.periods import Periods
from streamppm.engine.copies.sink import PrintSink
from streamppm.engine.reading import read_log
from streamppm.engine.runner import Runner
from streamppm.engine.sinks import Sink
from streamppm.errors import InputError
from streamppm_connectors.log import Log
from streamppm_connectors.sources.part import Part
from streamppm_connectors.tally import Tally

Skipped = list[tuple[str, str]]  # a warning's code and message


def read_once(
    log: Log, sinks: Sequence[Sink], runner: Runner, may_repeat: bool
) -> tuple[Tally, Skipped]:
    """It is read again only if files share rows. `may_repeat` allows those that cannot be cut."""
    parts = _files_of(log)
    if len(parts) < 2 or log.reading.identity == "path":
        return read_log(log, sinks, runner), []
    log, prints = replace(log, stamped=True), PrintSink(parts)
    tally = read_log(log, [*sinks, prints], runner)
    copies = copies_among(files := _seen(parts, prints))
    overlaps = Overlaps(log, files := [file for file in files if file not in copies], {})
    skipped = [
        (
            "duplicate_file" if len(sources) == 1 else "compacted_file",
            f"{file.name} holds exactly the rows of {some_of([each.name for each in sources])}, "
            f"and was skipped. {COUNT_ALL}",
        )
        for file, sources in copies.items()
    ]
    skipped += overlaps.warnings
    if (copies or overlaps.proved) and (may_repeat or not overlaps.refusal):
        refuse_streams(log.parts, [*copies, *(each.file for each in overlaps.proved)][0].name)
        left_out = {file.name for file in copies}
        rest = [part for part in log.parts if part.origin not in left_out]
        log = replace(log, parts=rest, kept=overlaps.kept)
        tally = read_log(log, [*sinks, prints], runner)
        files = _seen(parts, prints)
    if not (refusal := overlaps.refusal or sharing_among(files)):
        periods = Periods(log, files, {})
        refusal, skipped = periods.refusal, skipped + periods.warnings
    if refusal:
        if not may_repeat:
            raise refusal
        skipped.append(("overlapping_file", REPEATED))
    return tally, skipped


REPEATED = "Some files share rows. The latest row of a pair decides, so only `rows` has them twice."


def refuse_streams(parts: Sequence[Part], name: str) -> None:
    if any(part.stays_local for part in parts):
        raise InputError(
            f"{name} holds rows that another file does, and a stream beside it cannot be read "
            "again without them. Save the stream to a file, or give it in an update of its own."
        )


def _files_of(log: Log) -> dict[str, Part]:
    """Frames, streams and a versioned table's files are never taken for copies."""
    files = [part for part in log.parts if not part.stays_local and part.checkpoint(str)]
    names = Counter(part.origin for part in files)
    return {part.origin: part for part in files if names[part.origin] == 1}


def _seen(parts: dict[str, Part], prints: PrintSink) -> list[ReadFile]:
    return [
        ReadFile(name, seen.print, seen.ends, part.stored_in.folder_columns, part)
        for name, part in parts.items()
        if (seen := prints.sightings.get(name)) and part.stored_in
    ]
