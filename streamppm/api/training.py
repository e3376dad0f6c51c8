"""The calls that train."""

import os
import pathlib
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Literal, Unpack

from streamppm.accumulators.summary import Summary
from streamppm.api.keywords import Path, spelled_out
from streamppm.errors import UsageError
from streamppm.estimators.results import Estimate
from streamppm.evaluation.verifying import verify_log
from streamppm.options import DECLARED, HoldoutOptions, Options
from streamppm.report.exports import Export, Pick
from streamppm.report.next_step import paths_of
from streamppm.report.verification import Verification
from streamppm.state.folder import find_log
from streamppm.training.fitting import fit_log, fit_scanned
from streamppm.training.methods import methods_taking
from streamppm.training.model import Model
from streamppm.training.scanning import scanned
from streamppm.training.storage import check_destination, read_model
from streamppm.training.trainers import METHOD, OPTIONS
from streamppm.training.trainers.base import Setting
from streamppm.training.workers import Workers
from streamppm_connectors.options import converted

if TYPE_CHECKING:
    from streamppm.api.typed import FitKeywords, Keywords

__all__ = ["Model", "fit", "load_model", "verify"]


@spelled_out(DECLARED | OPTIONS)
def fit(
    source: Any,
    method: str | None = None,
    *,
    out: Path | None = None,
    **options: Unpack["FitKeywords"],
) -> Model:
    """Train a factorization from the advised K and priors, and save it in `out` if that is given.

    The default `method` is the one that `estimate` advises. docs/reference.md lists them all.

    >>> import pyarrow as pa, streamppm
    >>> log = pa.table({"user": ["ann", "bo", "bo"], "item": [1, 1, 2], "rating": [4, 5, 2]})
    >>> streamppm.fit(log, k=1).recommend("ann")
    [2]
    """
    given = _options(source, options, OPTIONS)
    own = {n: v for n, v in options.items() if n in OPTIONS and v is not None and v is not False}
    able = methods_taking(own, method and converted("method", method, METHOD))
    if out is not None:
        check_destination(pathlib.Path(out))
    model = Model(fit_log(find_log(source), given, able, own))
    if out is not None:
        model.save(out)
    return model


@spelled_out(DECLARED)
def verify(
    source: Any,
    *,
    seed: int = 0,
    test: Any = None,
    split: Literal["hash", "time"] | None = None,
    include_seen: bool = False,
    all_users: bool = False,
    out: Path | None = None,
    **options: Unpack["Keywords"],
) -> Verification:
    """Search from the advice for the best setting on held-out cells, and compare with baselines.

    The latest tenth of the rows is held out, or any tenth of the cells if the log has no times,
    unless `test` is a log of its own. With `out`, the pick is then trained on the whole log, and
    saved there.
    """
    held = {"seed": seed, "split": split, "include_seen": include_seen, "all_users": all_users}
    return verified(source, test, out, held | options)


def verified(
    source: Any,
    test: Any,
    out: Path | None,
    options: Mapping[str, Any],
    export: Export | None = None,
) -> Verification:
    """A library that the pick will be exported to may need priors, even where ALS is advised."""

    def try_export(estimate: Estimate, start: Setting) -> None:
        if export:
            export.code(estimate, Pick(start.priors, start.variant))

    given, held = _options(source, options, HoldoutOptions.declared()), HoldoutOptions.of(options)
    if test is not None and held.split:
        raise UsageError("--test and --split both say what is held out. Give one of them.")
    if held.include_seen and held.split == "hash":
        raise UsageError("--include-seen needs a split by time, or --test. Drop --split hash.")
    if held.all_users and given.scan.max_users:
        raise UsageError("--all-users and --max-users contradict each other. Give one of them.")
    if out is not None:
        check_destination(pathlib.Path(out))
    found, test_log = find_log(source), None if test is None else find_log(test)
    with (
        Workers(given.resources.threads) as workers,
        scanned(
            found, given, labelled=out is not None, with_rows=True, needs_times=held.split == "time"
        ) as log,
    ):
        findings = verify_log(
            log, test_log, given, held, workers, bool(export and export.has_priors), try_export
        )
        if out is not None:
            temp_dir = given.resources.temp_dir
            log = log._replace(rows=None) if findings.pick_is_timeless else log
            Model(fit_scanned(log, findings.estimate, *findings.pick, workers, temp_dir)).save(out)
    return Verification(findings, given, paths_of(source), None if out is None else os.fspath(out))


def load_model(folder: Path) -> Model:
    """Open a folder written by `fit` or by a model's `save`."""
    return Model(read_model(pathlib.Path(folder)))


def _options(source: Any, keywords: Mapping[str, Any], also: Iterable[str] = ()) -> Options:
    if isinstance(source, Summary):
        raise UsageError("A summary no longer has its cells. Training needs the log itself.")
    options = Options.of(keywords, also)
    if options.resources.scheduler:
        raise UsageError("Training runs on one machine. Drop --scheduler.")
    for name in (name for name in ("window", "by") if name in options.scan.given()):
        raise UsageError(f"Training takes no --{name}. Choose its rows with --where.")
    return options
