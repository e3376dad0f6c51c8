"""Which ids stand for none, for rows that are added to others."""

from dataclasses import replace

from streamppm.accumulators.statistics import Statistics
from streamppm.errors import InputError
from streamppm_connectors.errors import quoted
from streamppm_connectors.options import Reading
from streamppm_connectors.reading import id_set, missing_ids


def widened(before: Reading, has_skipped: bool, given: tuple[str, ...] | None) -> Reading:
    """An id whose rows may have been left out stays missing."""
    after = replace(before, missing=(*(before.missing or ()), *(given or ())))
    if has_skipped and after.keeps_every_id and not before.keeps_every_id:
        return replace(after, missing=(*missing_ids(before), *(after.missing or ())))
    return after


def check_not_held(statistics: Statistics, before: Reading, after: Reading, place: str) -> None:
    """An id whose rows were counted stays an id."""
    if not (new := tuple(sorted({*missing_ids(after)} - {*missing_ids(before)}))):
        return
    ids = id_set(new)
    for side, held in (("user", statistics.users), ("item", statistics.items)):
        for key in ids.keys[held.holds(ids.keys)].tolist():
            erase = "Erase that user with `streamppm forget`, build" if side == "user" else "Build"
            raise InputError(
                f"{place} already counts the {side} {quoted(ids.spellings[key])}, so --missing "
                f'cannot leave it out. {erase} a new one, or keep it with --missing "".'
            )
