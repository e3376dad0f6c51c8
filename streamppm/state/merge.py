"""Combines states that were built apart."""

from __future__ import annotations

import os
import shutil
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from itertools import combinations
from typing import Any

from streamppm.accumulators.accumulator import merge
from streamppm.engine.runner import open_runner
from streamppm.engine.scratch import open_scratch
from streamppm.errors import StateError, UsageError
from streamppm.estimators.estimate import estimate_from
from streamppm.estimators.results import Estimate
from streamppm.options import COMBINING, Options
from streamppm.state import cells
from streamppm.state.ledger import Ledger
from streamppm.state.manifest import State
from streamppm.state.store import commit, manifest_bytes, read_state, writing
from streamppm_connectors.schema.columns import is_placeholder
from streamppm_connectors.schema.names import simplified
from streamppm_connectors.sources.listing import FIRST_UPDATE, MANIFEST


def merge_states(out: str, folders: Sequence[str], given: Options) -> tuple[State, Estimate]:
    if not folders:
        raise UsageError("Name the states to merge, after the folder to write.")
    unfinished = os.path.exists(f"{out}/{FIRST_UPDATE}") and not os.path.exists(f"{out}/{MANIFEST}")
    if os.path.lexists(out) and not unfinished:
        raise _exists(out)
    while True:
        manifests = list(map(manifest_bytes, folders))
        try:
            return _merge(out, folders, given)
        except StateError:
            # An update may have replaced a state's cells while they were being read.
            if list(map(manifest_bytes, folders)) == manifests:
                raise


def _merge(out: str, folders: Sequence[str], given: Options) -> tuple[State, Estimate]:
    states = [read_state(folder) for folder in folders]
    for ours, theirs in combinations(zip(folders, states, strict=True), 2):
        _check_pair(*ours, *theirs)
    options = states[0].settle(given, folders[0])
    if any(state.summary.repeats == "keep" for state in states):
        options = replace(options, repeats="keep")
    with writing(out) as found:
        if found is not None:
            raise _exists(out)
        try:
            state = _joined(out, folders, states, options)
            estimate = estimate_from(state.summary, options)
            commit(out, state := state.recorded(estimate, "merge"))
        except BaseException:
            if not os.path.exists(f"{out}/{MANIFEST}"):
                shutil.rmtree(out, ignore_errors=True)
            raise
    return state, estimate


def _joined(out: str, folders: Sequence[str], states: list[State], options: Options) -> State:
    base: cells.Files = []
    if options.repeats in COMBINING:
        runs = [run for pair in zip(states, folders, strict=True) for run in cells.runs_of(*pair)]
        with open_runner(options) as runner, open_scratch(options.temp_dir) as scratch:
            runner.check_scratch(scratch)
            statistics, base = cells.rewrite(out, runs, options, runner, scratch)
    else:
        statistics = merge([state.summary.statistics for state in states], options.max_users)
    summary = reduce(
        lambda first, second: first.followed_by(second, statistics, options.max_users),
        (state.summary for state in states),
    )
    summary = replace(summary, statistics=statistics, repeats=options.repeats or summary.repeats)
    summary.check_repeats("The merged states")
    return State(
        states[0].options | {"repeats": summary.repeats},
        summary,
        [entry for state in states for entry in state.inputs],
        [batch for state in states for batch in state.batch_ids],
        [origin for state in states for origin in state.origins],
        base,
    )


def _check_pair(our_folder: str, ours: State, their_folder: str, theirs: State) -> None:
    both = f"{our_folder} and {their_folder}"
    values = [state.summary.columns.get("value", "") for state in (ours, theirs)]
    for name, first in _meaning(ours, any(map(is_placeholder, values))).items():
        if first != (second := _meaning(theirs, any(map(is_placeholder, values)))[name]):
            raise StateError(
                f"{both} differ in {name} ({first} and {second}), so they cannot be merged. "
                "Build them with the same options."
            )
    entry = Ledger(ours.inputs).overlap(Ledger(theirs.inputs))
    batches = sorted(set(ours.batch_ids) & set(theirs.batch_ids))
    if entry or batches or set(ours.origins) & set(theirs.origins):
        shared = entry.path if entry else f"batch {batches[0]!r}" if batches else "the same frames"
        raise StateError(
            f"{both} overlap: both have read {shared}, which a merge would count twice. "
            "Merge states of different inputs, or update one of them with the other's logs."
        )


def _meaning(state: State, unnamed: bool) -> dict[str, Any]:
    summary = state.summary
    return {
        "--repeats": "check" if summary.repeats == "keep" else summary.repeats,
        "--count": summary.counted,
        "--value": unnamed or simplified(summary.columns.get("value", "")),
        "--where": state.options.get("where"),
        "--max-users": summary.max_users,
        "having a time column": "time" in summary.columns,
    }


def _exists(out: str) -> StateError:
    return StateError(f"{out} exists, and a merge writes a new state. Name a new folder.")
