"""The training methods, and the loop that drives any of them."""

import math
from collections.abc import Callable

import numpy as np

from streamppm.errors import InputError
from streamppm.training.factors import Factors
from streamppm.training.matrix import Matrix
from streamppm.training.setting import Setting
from streamppm.training.trainers.adaptive import AdaptivePMF
from streamppm.training.trainers.base import Trainer
from streamppm.training.trainers.bayesian import BayesianPMF
from streamppm.training.trainers.constrained import ConstrainedPMF
from streamppm.training.trainers.expomf import ExposureMF
from streamppm.training.trainers.pmf import PMF
from streamppm.training.trainers.poisson import PoissonMF
from streamppm.training.workers import Workers

TRAINERS: dict[str, type[Trainer]] = {
    "pmf": PMF,
    "adaptive": AdaptivePMF,
    "constrained": ConstrainedPMF,
    "bayesian": BayesianPMF,
    "poisson": PoissonMF,
    "expomf": ExposureMF,
}

_CHECK_EVERY = 10  # an objective can cost more than a sweep


def train(
    matrix: Matrix,
    setting: Setting,
    workers: Workers,
    show: Callable[[float], object] = lambda share: None,
) -> tuple[Factors, int]:
    """Run `setting.sweeps` sweeps, or until the loss levels off. Also returns how many ran."""
    try:
        with np.errstate(all="ignore"):
            trainer = TRAINERS[setting.method](matrix, setting, workers)
            sweeps = _run(trainer, show)
            factors = trainer.factors()
            if np.isfinite(factors.users.vectors.sum() + factors.items.vectors.sum()):
                return factors, sweeps
    except np.linalg.LinAlgError:
        pass
    except MemoryError:
        raise InputError(f"K = {setting.k:,} does not fit in memory. Give a smaller -k.") from None
    raise InputError(
        f"{setting.method} broke down numerically: the priors are too weak or too far from the "
        "values' scale. Drop the overrides, or rescale the values."
    )


def _run(trainer: Trainer, show: Callable[[float], object]) -> int:
    previous = math.inf
    for done in range(1, trainer.sweeps + 1):
        trainer.sweep()
        show(done / trainer.sweeps)
        if trainer.setting.sweeps is None and trainer.tolerance and done % _CHECK_EVERY == 0:
            loss = trainer.loss()
            if previous - loss < trainer.tolerance * _CHECK_EVERY:
                break
            previous = loss
    return done
