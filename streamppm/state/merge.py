"""Combines states that were built apart."""

import os
import shutil
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

from streamppm.accumulators.statistics import Statistics
from streamppm.accumulators.summary import Summary
from streamppm.engine.combine import Combining
from streamppm.engine.scan import open_runner
from streamppm.engine.scratch import open_scratch
from streamppm.errors import StateError, UsageError
from streamppm.estimators.estimate import estimate_from
from streamppm.estimators.results import Estimate
from streamppm.options import Options, Resources
from streamppm.state import cells
from streamppm.state.folder import FIRST_UPDATE, MANIFEST
from streamppm.state.ledger import Ledger
from streamppm.state.manifest import FORMAT_2_READINGS, State
from streamppm.state.store import read_state, steadily, write_state, writing


def merge_states(out: str, folders: Sequence[str], given: Options) -> tuple[State, Estimate]:
    if not folders:
        raise UsageError("Name the states to merge, after the folder to write.")
    unfinished = os.path.exists(f"{out}/{FIRST_UPDATE}") and not os.path.exists(f"{out}/{MANIFEST}")
    if os.path.lexists(out) and not unfinished:
        raise _exists(out)
    return steadily(folders, lambda: _merge(out, folders, given))


def _merge(out: str, folders: Sequence[str], given: Options) -> tuple[State, Estimate]:
    states = [read_state(folder) for folder in folders]
    for ours, theirs in combinations(zip(folders, states, strict=True), 2):
        _check_pair(*ours, *theirs)
    spectrum = any(state.summary.meaning.spectrum for state in states)
    first = replace(
        states[0].summary, meaning=replace(states[0].summary.meaning, spectrum=spectrum)
    )
    first = first.under(given, folders[0])
    with writing(out) as found:
        if found is not None:
            raise _exists(out)
        try:
            state = _joined(out, folders, states, first, given.resources)
            estimate = estimate_from(state.summary, given.resources.threads)
            write_state(out, state := state.recorded(estimate, "merge"))
        except BaseException:
            if not os.path.exists(f"{out}/{MANIFEST}"):
                shutil.rmtree(out, ignore_errors=True)
            raise
    return state, estimate


def _joined(
    out: str, folders: Sequence[str], states: list[State], summary: Summary, resources: Resources
) -> State:
    """`summary` is the first state's, with the options of this call."""
    base: cells.Files = []
    if summary.meaning.combines:
        stores = [s for pair in zip(states, folders, strict=True) for s in cells.stores_of(*pair)]
        with (
            open_runner(resources) as runner,
            open_scratch(resources.temp_dir, runner.check_scratch) as scratch,
        ):
            statistics, base = cells.rewrite(
                out, Combining(summary.meaning, stores), runner, scratch
            )
    else:
        statistics = Statistics.merge(*(state.summary.statistics for state in states))
    summary, spectrum = replace(summary, statistics=statistics), summary.meaning.spectrum
    for state in states[1:]:
        summary = summary.followed_by(state.summary, statistics)
    summary = summary if spectrum else summary.without_spectrum()
    summary.check_repeats("The merged states")
    return State(
        states[0].options,
        summary,
        [entry for state in states for entry in state.inputs],
        [batch for state in states for batch in state.batch_ids],
        [origin for state in states for origin in state.origins],
        base,
        tables={key: record for state in states for key, record in state.tables.items()},
        as_format_2=any(state.as_format_2 for state in states),
    )


def _check_pair(our_folder: str, ours: State, their_folder: str, theirs: State) -> None:
    both = f"{our_folder} and {their_folder}"
    ours.summary.meaning.joined_with(theirs.summary.meaning, both)
    entry = Ledger(ours.inputs).overlap(Ledger(theirs.inputs))
    batches = sorted(set(ours.batch_ids) & set(theirs.batch_ids))
    paths = [ours.tables[key]["path"] for key in ours.tables.keys() & theirs.tables.keys()]
    paths += [entry.path] if entry else []
    newer = theirs if ours.as_format_2 else ours
    for kind, how in FORMAT_2_READINGS.items():
        if ours.as_format_2 != theirs.as_format_2 and kind in newer.summary.irregular:
            raise StateError(
                f"{both} may not match: the older was begun by a release that took {how}. "
                "Build it again."
            )
    if paths or batches or set(ours.origins) & set(theirs.origins):
        shared = paths[0] if paths else f"batch {batches[0]!r}" if batches else "the same frames"
        raise StateError(
            f"{both} overlap: both have read {shared}, which a merge would count twice. "
            "Merge states of different inputs, or update one of them with the other's logs."
        )


def _exists(out: str) -> StateError:
    return StateError(f"{out} exists, and a merge writes a new state. Name a new folder.")
