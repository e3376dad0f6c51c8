"""Makes a state forget users, in one commit."""

import os
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from streamppm.accumulators.hashes import id_digests
from streamppm.errors import InputError, RunWarning
from streamppm.estimators.estimate import estimate_from
from streamppm.estimators.results import Erasure, Estimate
from streamppm.options import Options
from streamppm.state.erasing import Eraser
from streamppm.state.folder import find_log
from streamppm.state.manifest import State
from streamppm.state.migration import check_ids
from streamppm.state.reopening import answer_for, open_holder, reopened_to_write
from streamppm.state.store import manifest_bytes, write_state, writing
from streamppm_connectors.reading import MISSING, how_to_list, id_column, id_keys, listed_ids
from streamppm_native.arrays import Ints, Mask

NONE_FOUND = "The state held none of these users. Check that their ids are written as in the log."


def forget_users(folder: str, users: Any, given: Options) -> tuple[State, Estimate]:
    manifest_bytes(folder)  # so that a mistyped path leaves no folder behind
    with writing(folder) as saved:
        assert saved is not None
        state = reopened_to_write(folder, saved, given)
        keys = _keys_of(users, folder, state)
        is_news = not state.forgotten.holds(keys).all()
        state = replace(state, forgotten=state.forgotten.joined(id_digests(keys)))
        eraser = Eraser(folder, state, keys)
        if is_news:
            with open_holder(folder, state.summary.scope, given.resources) as holder:
                state = holder.erased(state, eraser)
        estimate = estimate_from(state.summary, given.resources.threads)
        if is_news:
            state = replace(state, history=state.history.with_entry(estimate, "forget"))
        answer = answer_for(given, folder, state, estimate)
        if is_news:
            write_state(folder, state)
    warnings = eraser.warnings()
    if is_news and not eraser.users and not state.summary.statistics.users.is_sample:
        warnings.append(RunWarning("unknown_users", NONE_FOUND))
    erasure = Erasure(len(keys), eraser.users, eraser.rows)
    return state, replace(answer, forgotten=erasure, warnings=[*warnings, *answer.warnings])


def _keys_of(users: Any, folder: str, state: State) -> Ints:
    if is_file := isinstance(users, str | os.PathLike):
        columns = list(listed_ids(find_log(users), "user", _are_known_to(state)))
    else:
        columns = [id_column(users)]
    for ids in columns:
        check_ids(folder, state, "user", ids)
    keys = np.setdiff1d(np.concatenate([[MISSING], *map(id_keys, columns)]), [MISSING])
    if not len(keys):  # as a failed query leaves it
        cause = f"{users} lists no user" if is_file else "No user was given"
        fix = how_to_list("user") if is_file else "Give their ids."
        raise InputError(f"{cause}, so none was forgotten. {fix}")
    return keys


def _are_known_to(state: State) -> Callable[[Ints], Mask]:
    known = state.summary.statistics.users
    return lambda keys: known.holds(keys) | state.forgotten.holds(keys)
