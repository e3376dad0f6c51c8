"""From a log to a trained model."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, replace
from typing import Any, NamedTuple

import numpy as np

from streamppm.accumulators.id_moments import IdMoments
from streamppm.accumulators.summary import Summary
from streamppm.engine.labels import LabelSink
from streamppm.engine.runner import Threads
from streamppm.engine.scan import log_for, scan
from streamppm.engine.scratch import open_scratch
from streamppm.engine.spill import SpillSink
from streamppm.errors import InputError
from streamppm.estimators.kinds import kind_of, lacks_large_counts
from streamppm.options import Assumptions, Options
from streamppm.progress import progress
from streamppm.training.advised import Advisor
from streamppm.training.layout import Census, lay_out
from streamppm.training.storage import Ids, Trained
from streamppm.training.trainers import default_trainer, setting_of, train
from streamppm.training.trainers.base import Arguments, Setting, Trainer
from streamppm.training.workers import Workers
from streamppm.version import SCHEMA, __version__
from streamppm_connectors.sources.source import Source

NO_VARIANT = {"covariance": None, "absent": None, "log1p": False, "alpha": None, "weighted": None}
_POOR_LISTS = "This model predicts ratings, and its top-N lists often lose to popularity."


class Scanned(NamedTuple):
    name: str
    summary: Summary  # of every user
    chunks: Sequence[Callable[[], tuple[Any, ...]]]  # users, items, values and any times
    labels: LabelSink
    release: Callable[[], object]  # removes the chunks' files early


@contextmanager
def scanned(
    source: Source, options: Options, *, labelled: bool = False, timed: bool = False
) -> Iterator[Scanned]:
    """The scan of `estimate`, with the cells kept in scratch files. A model needs labels."""
    options = options._replace(scan=replace(options.scan, max_users=None))
    log, runner = log_for(source, options, timed), Threads(options.resources.threads)
    if timed and "time" not in log.columns:
        raise InputError(
            f"{log.name} has no column that is known to hold times. Name one with --time, or "
            "give --split hash."
        )
    with ExitStack() as stack:
        scratch = stack.enter_context(open_scratch(options.resources.temp_dir))
        kept = SpillSink(scratch, ["time"] * timed)
        labels = LabelSink()
        summary = scan(log, options, runner, kept, *[labels] * labelled)
        yield Scanned(source.name, summary, kept.spill.chunks(), labels, stack.close)


def fit_log(
    source: Source, options: Options, trainer: type[Trainer] | None, given: Arguments
) -> Trained:
    with (
        Workers(options.resources.threads) as workers,
        scanned(source, options, labelled=True) as log,
    ):
        sample = log.summary.sampled(options.scan.max_users)
        advisor = Advisor(sample, workers.threads, _asked_of(sample, trainer))
        if trainer is None:
            trainer = default_trainer(advisor.has_ratings, advisor.assumed.task)
            _warn_of_default(advisor, sample)
        elif trainer.for_ratings and advisor.assumed.task == "rank":
            advisor.warn("not_for_ranking", f"{_POOR_LISTS} Drop --method to train for them.")
        setting = setting_of(trainer, given, advisor, trainer.starting_k(advisor))
        return fit_scanned(log, advisor, trainer, setting, workers, options.resources.temp_dir)


def _asked_of(summary: Summary, trainer: type[Trainer] | None) -> Assumptions:
    """Without a task, the likelihood is the method's, or else that of the log's default method."""
    assumed = summary.assumptions
    if trainer and trainer.only_ranks:
        return replace(assumed, task="rank")
    if assumed.task or assumed.likelihood or summary.statistics.moments.is_constant:
        return assumed
    for_ratings = trainer.for_ratings if trainer else lacks_large_counts(summary)
    likelihood = "gaussian" if for_ratings or assumed.noise_sd is not None else "poisson"
    return replace(assumed, likelihood=likelihood)


def _warn_of_default(advisor: Advisor, summary: Summary) -> None:
    assumed, kind = advisor.assumed, kind_of(summary)
    if assumed.task or assumed.likelihood or assumed.noise_sd is not None:
        return
    if advisor.has_ratings and kind != "ratings":
        advisor.warn(
            "taken_for_ratings",
            f"Without --task, these {kind} are predicted as ratings are, with a K to suit. To "
            "rank items by them, give --task rank.",
        )
    elif advisor.has_ratings:
        fix = "Give --task rank for lists, or --task predict for the best predictor."
        advisor.warn("not_for_ranking", f"{_POOR_LISTS} {fix}")
    elif advisor.task == "rank":
        fix = "Give --task rank to train weighted ALS, which ranks real logs far better."
        advisor.warn("not_for_ranking", f"Without --task, this is a Poisson model. {fix}")


def fit_scanned(
    log: Scanned,
    advisor: Advisor,
    trainer: type[Trainer],
    setting: Setting,
    workers: Workers,
    temp_dir: str | None,
) -> Trained:
    summary, labels, log1p = log.summary, log.labels, setting.variant.get("log1p", False)
    sides = [_census(summary.statistics.users), _census(summary.statistics.items)]
    matrix = lay_out(log.chunks, sides, log1p, workers, temp_dir, log.release)
    with progress(f"Training {trainer.name}") as show:
        factors, sweeps = train(trainer, matrix, setting, workers, show)
    trainer.review(setting, factors, advisor)
    users, items = matrix.users, matrix.items
    description = {
        "schema": SCHEMA,
        "version": __version__,
        "method": trainer.name,
        "k": setting.priors.k,
        "priors": asdict(setting.priors),
        **NO_VARIANT,
        **setting.variant,
        "seed": setting.seed,
        "sweeps": sweeps,
        "log": {
            "rows": summary.rows,
            "cells": matrix.size,
            "users": len(users),
            "items": len(items),
        },
        "warnings": [asdict(warning) for warning in advisor.warnings_for(trainer.only_ranks)],
    }
    return Trained(
        description,
        factors,
        (advisor.moments.minimum, advisor.moments.maximum) if trainer.for_ratings else None,
        Ids(users.keys, labels.ids("user", users.keys)),
        Ids(items.keys, labels.ids("item", items.keys)),
        users.starts,
        users.columns,
    )


def _census(ids: IdMoments) -> Census:
    order = np.argsort(ids.records["key"])
    return ids.records["key"][order], ids.records["n"][order].astype(np.int64)
