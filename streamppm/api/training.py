"""The calls that train."""

import os
from pathlib import Path
from typing import Any

from streamppm.accumulators.summary import Summary
from streamppm.errors import UsageError
from streamppm.evaluation.trials import verify_log
from streamppm.options import Options
from streamppm.report.verification import Verification
from streamppm.training.fitting import fit_log
from streamppm.training.model import Model
from streamppm.training.overrides import Overrides
from streamppm.training.storage import check_destination, read_model

__all__ = ["Model", "fit", "load_model", "verify"]


def fit(
    source: Any,
    method: str | None = None,
    *,
    out: str | os.PathLike[str] | None = None,
    **options: Any,
) -> Model:
    """Train a factorization from the advised K and priors, and save it in `out` if that is given.

    `method` is pmf, adaptive, constrained or bayesian ("Probabilistic Matrix Factorization" and
    its sequel), poisson, or expomf ("Modeling User Exposure in Recommendation"). The default is pmf
    for ratings and poisson for counts.

    >>> import pyarrow as pa, streamppm
    >>> log = pa.table({"user": ["ann", "bo", "bo"], "item": [1, 1, 2], "rating": [4, 5, 2]})
    >>> streamppm.fit(log, "pmf", k=1).recommend("ann")
    [2]
    """
    overrides = Overrides.take_from(options := {"method": method, **options})
    settings = _settings(source, options)
    if out is not None:
        check_destination(Path(out))
    model = Model(fit_log(source, settings, overrides))
    if out is not None:
        model.save(out)
    return model


def verify(source: Any, *, seed: int = 0, **options: Any) -> Verification:
    """Hold out a tenth of the cells, and test the advice against its neighbours and baselines."""
    checked = Overrides.take_from({"seed": seed})
    return Verification(verify_log(source, _settings(source, options), int(checked.seed)))


def load_model(folder: str | os.PathLike[str]) -> Model:
    """Open a folder written by `fit` or by a model's `save`."""
    return Model(read_model(Path(folder)))


def _settings(source: Any, options: dict[str, Any]) -> Options:
    if isinstance(source, Summary):
        raise UsageError("A summary no longer has its cells. Training needs the log itself.")
    settings = Options.of(options)
    if settings.scheduler:
        raise UsageError("Training runs on one machine. Drop --scheduler.")
    return settings
