"""From a log to a trained model."""

import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict
from typing import Any

import numpy as np

from streamppm.engine.staging import stage_cells
from streamppm.errors import InputError
from streamppm.estimators.advice import SAFE_SHAPE, TINY_SHAPE
from streamppm.estimators.estimate import estimate_from
from streamppm.estimators.results import Estimate, Note
from streamppm.options import Options
from streamppm.progress import progress
from streamppm.training.advised import Advisor
from streamppm.training.matrix import Chunk, Matrix, build_matrix
from streamppm.training.overrides import GAUSSIAN_METHODS, Overrides
from streamppm.training.setting import Setting
from streamppm.training.storage import Ids, Trained
from streamppm.training.trainers import train
from streamppm.training.workers import Workers
from streamppm.version import __version__

SCHEMA = 1


def fit_log(source: Any, options: Options, overrides: Overrides) -> Trained:
    with stage_cells(source, options) as staged:
        estimate = estimate_from(staged.summary, options)
        advisor = Advisor(estimate)
        setting = advisor.setting(overrides)
        matrix = lay_out(staged.chunks, setting.log1p, options)
    with Workers(options.threads) as workers, progress(f"Training {setting.method}") as show:
        factors, sweeps = train(matrix, setting, workers, show)

    warnings = advisor.warnings
    if setting.method == "poisson" and min(setting.user.shape, setting.item.shape) < TINY_SHAPE:
        fix = f"Try --min-shape {SAFE_SHAPE}, or let `streamppm verify` choose."
        warnings.append(Note("tiny_shapes", f"Gamma shapes this small often train badly. {fix}"))
    cells = staged.summary.statistics.cells
    return Trained(
        _describe(estimate, setting, matrix, sweeps, warnings),
        factors,
        (cells.minimum, cells.maximum) if setting.method in GAUSSIAN_METHODS else None,
        Ids(matrix.users.keys, staged.user_ids["id"].combine_chunks()),
        Ids(matrix.items.keys, staged.item_ids["id"].combine_chunks()),
        matrix.users.starts,
        matrix.users.columns,
    )


def lay_out(chunks: Callable[[], Iterable[Chunk]], log1p: bool, options: Options) -> Matrix:
    def transformed() -> Iterator[Chunk]:
        for users, items, values in chunks():
            yield users, items, np.log1p(values) if log1p else values

    folder = options.temp_dir
    if folder is None or "://" in folder:  # only a local file can be mapped
        folder = tempfile.gettempdir()
    try:
        return build_matrix(transformed, folder)
    except OSError as error:
        raise InputError(
            f"The cells cannot be laid out in {folder}: {error.strerror or error}. "
            "Give a --temp-dir that may be written and has room."
        ) from None


def _describe(
    estimate: Estimate, setting: Setting, matrix: Matrix, sweeps: int, warnings: list[Note]
) -> dict[str, Any]:
    poisson = setting.method == "poisson"
    priors: dict[str, Any] = {"family": "gamma" if poisson else "gaussian", "k": setting.k}
    for side, prior in (("user", setting.user), ("item", setting.item)):
        gamma = {"shape": prior.shape, "rate": prior.rate}
        gaussian = {"regularization": setting.noise_variance / prior.variance}
        priors[side] = asdict(prior) | (gamma if poisson else gaussian)
    if not poisson:
        priors |= {"noise_variance": setting.noise_variance, "offset": setting.offset}
    return {
        "schema": SCHEMA,
        "version": __version__,
        "method": setting.method,
        "k": setting.k,
        "priors": priors,
        "covariance": setting.covariance if setting.method == "adaptive" else None,
        "absent": setting.absent if poisson else None,
        "log1p": setting.log1p,
        "seed": setting.seed,
        "sweeps": sweeps,
        "log": {
            "rows": estimate.log.rows,
            "cells": matrix.size,
            "users": len(matrix.users),
            "items": len(matrix.items),
        },
        "warnings": [asdict(warning) for warning in warnings],
    }
