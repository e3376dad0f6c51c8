"""The calls that end in an estimate."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

from streamppm.accumulators.summary import Summary
from streamppm.errors import UsageError
from streamppm.estimators.estimate import estimate_from
from streamppm.options import Options, flag
from streamppm.report.result import Result
from streamppm_connectors.sources.listing import is_state

Path = str | os.PathLike[str]


def summarize(source: Any, **options: Any) -> Summary:
    """Read a log once, and return its statistics.

    >>> import pyarrow as pa, streamppm
    >>> monday = pa.table({"user": [1, 2], "item": ["a", "a"], "rating": [4, 5]})
    >>> tuesday = pa.table({"user": [1], "item": ["b"], "rating": [2]})
    >>> streamppm.summarize(monday) + streamppm.summarize(tuesday)
    <Summary of 3 rows: 2 users x 2 items>
    """
    from streamppm.engine.scan import summarize_source

    return summarize_source(source, Options.of(options))


def estimate(source: Any, **options: Any) -> Result:
    """K̂ and priors for a log, a summary or a saved state, by prior predictive matching.

    A log is a path, folder, glob or URL, or a list of them; a Polars, pandas, Arrow or Dask frame;
    an Arrow stream; or a scipy.sparse matrix. The method extends that of "Prior Specification for
    Exposure-based Bayesian Matrix Factorization".

    >>> import pyarrow as pa, streamppm
    >>> log = pa.table({"user": [1, 1, 2], "item": [1, 2, 1], "rating": [4, 5, 3]})
    >>> result = streamppm.estimate(log)
    >>> result.log.density, result.models["observed"].valid
    (0.75, False)
    """
    settings = Options.of(options)
    if isinstance(source, list | tuple) and len(source) == 1:
        source = source[0]
    if isinstance(source, Summary):
        for name in ("repeats", "max_users", "where"):
            if getattr(settings, name) not in (None, getattr(source, name, None)):
                raise UsageError(f"{flag(name)} shapes a summary. Give it to summarize instead.")
        return Result.of(estimate_from(source, settings), "a summary")
    if isinstance(source, str | os.PathLike) and is_state(os.fspath(source)):
        from streamppm.state.store import read_state

        state = read_state(os.fspath(source))
        found = estimate_from(state.summary, state.settle(settings, os.fspath(source)))
        return Result.of(found, os.fspath(source), tuple(state.history))
    from streamppm_connectors.log import describe

    return Result.of(estimate_from(summarize(source, **options), settings), describe(source))


def update(state: Path, source: Any, *, batch_id: str | None = None, **options: Any) -> Result:
    """Add what is new in a log to the state in a folder, and return the new estimate.

    Files are known by their content, so one that was read before changes nothing. A frame has no
    such identity: give it a `batch_id`, and a replay of that id changes nothing either.
    """
    from streamppm.state.update import update_state

    updated, found = update_state(os.fspath(state), source, batch_id, Options.of(options))
    return Result.of(found, os.fspath(state), tuple(updated.history))


def merge(out: Path, *states: Path | Sequence[Path], **options: Any) -> Result:
    """Combine states that were built apart into a new one, and return its estimate."""
    from streamppm.state.merge import merge_states

    groups = [[each] if isinstance(each, str | os.PathLike) else each for each in states]
    folders = [os.fspath(folder) for group in groups for folder in group]
    merged, found = merge_states(os.fspath(out), folders, Options.of(options))
    return Result.of(found, os.fspath(out), tuple(merged.history))


def history(state: Path) -> list[dict[str, Any]]:
    """The estimate after each update of a state, oldest first."""
    from streamppm.state.store import read_state

    return list(read_state(os.fspath(state)).history)
