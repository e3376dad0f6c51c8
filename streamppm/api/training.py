"""The calls that train."""

import pathlib
from collections.abc import Iterable, Mapping
from typing import Any, Unpack

from streamppm.accumulators.summary import Summary
from streamppm.api.keywords import FitKeywords, Keywords, Path, spelled_out
from streamppm.errors import UsageError
from streamppm.evaluation.trials import verify_log
from streamppm.options import Options
from streamppm.report.verification import Verification
from streamppm.state.folder import find_log
from streamppm.training.fitting import fit_log
from streamppm.training.model import Model
from streamppm.training.storage import check_destination, read_model
from streamppm.training.trainers import METHOD, OPTIONS, TRAINERS, default_trainer, options_of
from streamppm.training.workers import Workers
from streamppm_connectors.options import converted, whole

__all__ = ["Model", "fit", "load_model", "verify"]


@spelled_out
def fit(
    source: Any,
    method: str | None = None,
    *,
    out: Path | None = None,
    **options: Unpack[FitKeywords],
) -> Model:
    """Train a factorization from the advised K and priors, and save it in `out` if that is given.

    The default `method` follows from the log. docs/training.md lists them all.

    >>> import pyarrow as pa, streamppm
    >>> log = pa.table({"user": ["ann", "bo", "bo"], "item": [1, 1, 2], "rating": [4, 5, 2]})
    >>> streamppm.fit(log, k=1).recommend("ann")
    [2]
    """
    given = _options(source, options, OPTIONS)
    own = {n: v for n, v in options.items() if n in OPTIONS and v is not None and v is not False}
    trainer = TRAINERS[converted("method", method, METHOD)] if method else None
    # Before the scan, which may be long: the options must suit the method, or one of the defaults.
    defaults = (default_trainer(True), default_trainer(False))
    options_of(trainer or min(defaults, key=lambda t: len(own.keys() - t.options.declared())), own)
    if out is not None:
        check_destination(pathlib.Path(out))
    model = Model(fit_log(find_log(source), given, trainer, own))
    if out is not None:
        model.save(out)
    return model


@spelled_out
def verify(source: Any, *, seed: int = 0, **options: Unpack[Keywords]) -> Verification:
    """Hold out a tenth of the cells, and test the advice against its neighbours and baselines."""
    given, seed = _options(source, options), converted("seed", seed or 0, whole(0))
    with Workers(given.resources.threads) as workers:
        return Verification(verify_log(find_log(source), given, seed, workers))


def load_model(folder: Path) -> Model:
    """Open a folder written by `fit` or by a model's `save`."""
    return Model(read_model(pathlib.Path(folder)))


def _options(source: Any, keywords: Mapping[str, Any], also: Iterable[str] = ()) -> Options:
    if isinstance(source, Summary):
        raise UsageError("A summary no longer has its cells. Training needs the log itself.")
    options = Options.of(keywords, also)
    if options.resources.scheduler:
        raise UsageError("Training runs on one machine. Drop --scheduler.")
    return options
