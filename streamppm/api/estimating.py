"""The calls that end in an estimate."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Unpack

from streamppm.accumulators.summary import Summary
from streamppm.api.keywords import Path, spelled_out
from streamppm.engine.scan import log_for, open_runner, scan
from streamppm.errors import local_path
from streamppm.estimators.estimate import estimate_from
from streamppm.options import DECLARED, Options, UpdateOptions
from streamppm.report.result import Result
from streamppm.state.folder import find_log, state_named
from streamppm.state.manifest import State
from streamppm.state.reopening import narrowed, reopened
from streamppm.state.store import read_state, steadily
from streamppm_connectors.reading import Source

if TYPE_CHECKING:
    from streamppm.api.typed import Keywords

STATE = "A state's folder"


@spelled_out(DECLARED)
def summarize(source: Any, **options: Unpack["Keywords"]) -> Summary:
    """Read a log once, and return its statistics.

    >>> import pyarrow as pa, streamppm
    >>> monday = pa.table({"user": [1, 2], "item": ["a", "a"], "rating": [4, 5]})
    >>> tuesday = pa.table({"user": [1], "item": ["b"], "rating": [2]})
    >>> streamppm.summarize(monday) + streamppm.summarize(tuesday)
    <Summary of 3 rows: 2 users x 2 items>
    """
    return _scanned(find_log(source), Options.of(options))


@spelled_out(DECLARED)
def estimate(source: Any, **options: Unpack["Keywords"]) -> Result:
    """K and priors for a log, a summary or a saved state, from its spectrum and its moments.

    A log is a path, folder, glob or URL, or a list of them; a Polars, pandas, Arrow or Dask frame;
    an Arrow stream; or a matrix. The moments are matched as in "Prior Specification
    for Exposure-based Bayesian Matrix Factorization".

    >>> import pyarrow as pa, streamppm
    >>> log = pa.table({"user": [1, 1, 2], "item": [1, 2, 1], "rating": [4, 5, 3]})
    >>> result = streamppm.estimate(log)
    >>> result.log.density, result.models["observed"].valid
    (0.75, False)
    """
    given = Options.of(options)
    if isinstance(source, list | tuple) and len(source) == 1:
        source = source[0]
    threads = given.resources.threads
    if isinstance(source, Summary):
        return Result.of(estimate_from(source.under(given, "The summary"), threads), "a summary")
    if folder := state_named(source):
        summary, state = steadily([folder], lambda: _opened(folder, given))
        return Result.of(estimate_from(summary, threads), folder, state)
    found = find_log(source)
    summary = _scanned(found, given, with_times=given.assumptions.task != "predict")
    return Result.of(estimate_from(summary, threads), found.name, log=source)


def _opened(folder: str, given: Options) -> tuple[Summary, State]:
    state = reopened(folder, read_state(folder), given)
    return narrowed(folder, state, given.scan.window, given.resources), state


def _scanned(source: Source, options: Options, with_times: bool = True) -> Summary:
    """A summary may be asked for another task later, so it keeps the times whatever its own."""
    log = log_for(source, options)
    log = log if with_times else replace(log, with_times=False)
    with open_runner(options.resources, log) as runner:
        return scan(log, options, runner)


@spelled_out(DECLARED)
def update(
    state: Path,
    source: Any,
    *,
    batch_id: str | None = None,
    **options: Unpack["Keywords"],
) -> Result:
    """Add what is new in a log to the state in a folder, and return the new estimate.

    Files are known by their content, so one that was read before changes nothing. A frame has no
    such identity: give it a `batch_id`, and a replay of that id changes nothing either. The
    result's `change` says what was read, and whether the advised settings have changed.
    """
    from streamppm.state.update import update_state

    given = Options.of(options)
    own = UpdateOptions(batch_id=batch_id)
    updated, found = update_state(local_path(state, STATE), source, own, given)
    return Result.of(found, os.fspath(state), updated)


@spelled_out(DECLARED)
def merge(out: Path, *states: Path | Sequence[Path], **options: Unpack["Keywords"]) -> Result:
    """Combine states that were built apart into a new one, and return its estimate."""
    from streamppm.state.merge import merge_states

    groups = [[each] if isinstance(each, str | os.PathLike) else each for each in states]
    folders = [local_path(folder, STATE) for group in groups for folder in group]
    given = Options.of(options)
    merged, found = merge_states(local_path(out, STATE), folders, given)
    return Result.of(found, os.fspath(out), merged)


@spelled_out(DECLARED)
def forget(state: Path, users: Any, **options: Unpack["Keywords"]) -> Result:
    """Erase users from every file of a state, and return its new estimate.

    `users` is a list or a column of ids, or the path of a file of them. Later updates leave their
    rows out. A state that combines repeats becomes what it would be without them; any other
    may warn of totals that still include them.
    """
    from streamppm.state.forget import forget_users

    given = Options.of(options)
    rest, found = forget_users(local_path(state, STATE), users, given)
    return Result.of(found, os.fspath(state), rest)


def history(state: Path) -> list[dict[str, Any]]:
    """The estimate after each update of a state, oldest first."""
    return list(read_state(local_path(state, STATE)).history)
