"""From a log to a trained model."""

from dataclasses import asdict

import numpy as np

from streamppm.accumulators.id_moments import IdMoments
from streamppm.errors import RunWarning, UsageError
from streamppm.estimators.results import Estimate
from streamppm.estimators.warnings import about_k_hat, about_the_log, in_the_headline
from streamppm.options import NO_HALF_LIFE, Options
from streamppm.progress import progress
from streamppm.training.layout import CellsByKey, lay_out
from streamppm.training.matrix import count_users
from streamppm.training.methods import Methods, chosen_among
from streamppm.training.scanning import Scanned, scanned
from streamppm.training.timing.calibration import Training
from streamppm.training.timing.present import follows_time, own_scores, present_of
from streamppm.training.trained import NOT_FOR_RANKING, Ids, Trained
from streamppm.training.trainers import TRAINERS, setting_of, train
from streamppm.training.trainers.base import Arguments, Setting, Trainer
from streamppm.training.workers import Workers
from streamppm.version import SCHEMA, __version__
from streamppm_connectors.reading import Source

NO_VARIANT = {"covariance": None, "absent": None, "log1p": False, "alpha": None, "weighted": None}


def fit_log(source: Source, options: Options, able: Methods, given: Arguments) -> Trained:
    assumed, may_follow = options.assumptions, any(each.follows_time for each in able)
    if assumed.half_life_days and not may_follow:
        names = " or ".join(name for name, each in TRAINERS.items() if each.follows_time)
        raise UsageError(
            f"--half-life does not apply to {able[0].name}. Drop it, or give --method {names}."
        )
    with_rows = may_follow and assumed.half_life != NO_HALF_LIFE and assumed.task != "predict"
    with (
        Workers(options.resources.threads) as workers,
        scanned(source, options, labelled=True, with_rows=with_rows) as log,
    ):
        sample = log.summary.sampled(options.scan.max_users)
        trainer, estimate = chosen_among(able, sample, workers.threads)
        setting = setting_of(trainer, given, estimate, trainer.starting_k(estimate))
        return fit_scanned(log, estimate, trainer, setting, workers, options.resources.temp_dir)


def warnings_of_start(
    estimate: Estimate, trainer: type[Trainer], setting: Setting
) -> list[RunWarning]:
    """Those that bear on this method. What matters of the priors is for its setting to say."""
    of_moments = about_k_hat(estimate) if trainer.likelihood else ()
    return [*about_the_log(estimate), *of_moments, *setting.warnings]


def fit_scanned(
    log: Scanned,
    estimate: Estimate,
    trainer: type[Trainer],
    setting: Setting,
    workers: Workers,
    temp_dir: str | None,
) -> Trained:
    summary, labels, log1p = log.summary, log.labels, setting.variant.get("log1p", False)
    sides = [_cells_by_key(summary.statistics.users), _cells_by_key(summary.statistics.items)]
    rows = log.rows if follows_time(trainer, estimate) else None
    matrix = lay_out(log.chunks, sides, log1p, workers, temp_dir, None if rows else log.release)
    present = rows and present_of(
        Training(trainer, matrix, setting, workers, temp_dir), rows, estimate
    )
    log.release()
    with progress(f"Training {trainer.name}") as show:
        factors, sweeps = train(trainer, matrix, setting, workers, show)
    warnings = [*warnings_of_start(estimate, trainer, setting), *trainer.review(setting, factors)]
    if present:
        factors = present.adjusted(factors, setting)
    if trainer.likelihood or estimate.advice:  # ALS has its settings without a K
        warnings[:0] = in_the_headline(estimate)
    are_ratings = bool(trainer.likelihood) and setting.priors.is_symmetric
    predicts_values = are_ratings or setting.variant.get("absent") == "missing"
    if predicts_values and estimate.problem.task == "rank":
        warnings.append(NOT_FOR_RANKING)
    users, items = matrix.users, matrix.items
    description = {
        "schema": SCHEMA,
        "version": __version__,
        "method": trainer.name,
        "k": setting.priors.k,
        "priors": asdict(setting.priors),
        **NO_VARIANT,
        **setting.variant,
        "trend": estimate.trend and estimate.trend.to_dict(),
        "adjustment": present and asdict(present.adjustment),
        "seed": setting.seed,
        "sweeps": sweeps,
        "log": {
            "rows": summary.rows,
            "cells": matrix.size,
            "users": len(users),
            "items": len(items),
        },
        "warnings": [asdict(warning) for warning in warnings],
    }
    values = summary.statistics.moments
    # Any rating shows that a user had the item. A count or a click does so only above 0.
    counted = np.broadcast_to(1.0, matrix.size) if are_ratings else users.values
    return Trained(
        description,
        factors,
        (values.minimum, values.maximum) if are_ratings else None,
        Ids(users.keys, labels.ids("user", users.keys)),
        Ids(items.keys, labels.ids("item", items.keys)),
        users.starts,
        users.columns,
        count_users(users.starts, users.columns, counted, len(items)),
        present and present.popular_now(),
        own_scores(matrix, setting, present, temp_dir),
    )


def _cells_by_key(ids: IdMoments) -> CellsByKey:
    order = np.argsort(ids.records["key"])
    return ids.records["key"][order], ids.records["n"][order].astype(np.int64)
