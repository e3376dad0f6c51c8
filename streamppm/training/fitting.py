"""From a log to a trained model."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, replace
from typing import NamedTuple

import numpy as np

from streamppm.accumulators.id_moments import IdMoments
from streamppm.accumulators.summary import Summary
from streamppm.engine.labels import LabelSink
from streamppm.engine.runner import Threads
from streamppm.engine.scan import log_for, scan
from streamppm.engine.scratch import open_scratch
from streamppm.engine.sinks import Sink
from streamppm.engine.spill import SpillSink
from streamppm.options import Options
from streamppm.progress import progress
from streamppm.training.advised import Advisor
from streamppm.training.layout import Census, lay_out
from streamppm.training.matrix import Chunk
from streamppm.training.storage import Ids, Trained
from streamppm.training.trainers import default_trainer, setting_of, train
from streamppm.training.trainers.base import Arguments, Trainer
from streamppm.training.workers import Workers
from streamppm.version import SCHEMA, __version__
from streamppm_connectors.sources.source import Source

NO_VARIANT = {"covariance": None, "absent": None, "log1p": False}


class Scanned(NamedTuple):
    summary: Summary  # of every user
    chunks: Sequence[Callable[[], Chunk]]


@contextmanager
def scanned(source: Source, options: Options, *sinks: Sink) -> Iterator[Scanned]:
    """The scan of `estimate`, with the cells kept in scratch files."""
    options = options._replace(meaning=replace(options.meaning, max_users=None))
    log, runner = log_for(source, options), Threads(options.resources.threads)
    with open_scratch(options.resources.temp_dir) as scratch:
        summary = scan(log, options, runner, kept := SpillSink(scratch, False), *sinks)
        yield Scanned(summary, kept.spill.segments())


def fit_log(
    source: Source, options: Options, trainer: type[Trainer] | None, given: Arguments
) -> Trained:
    with Workers(options.resources.threads) as workers, ExitStack() as scratch:
        summary, chunks = scratch.enter_context(scanned(source, options, labels := LabelSink()))
        sample = summary.sampled(options.meaning.max_users)
        advisor = Advisor(sample, workers.threads, trainer.for_ratings if trainer else None)
        trainer = trainer or default_trainer(advisor.has_ratings)
        setting = setting_of(trainer, given, advisor, advisor.k)
        sides = [_census(summary.statistics.users), _census(summary.statistics.items)]
        log1p = setting.variant.get("log1p", False)
        matrix = lay_out(chunks, sides, log1p, workers, options.resources.temp_dir, scratch.close)
        with progress(f"Training {trainer.name}") as show:
            factors, sweeps = train(trainer, matrix, setting, workers, show)
    trainer.warn_of(setting, advisor)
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
        "warnings": [asdict(warning) for warning in advisor.warnings],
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
