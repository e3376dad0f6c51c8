"""Draws logs and estimates them with the product's own accumulators and estimators."""

from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context

import polars as pl

from benchmarks.paper.experiments import Case
from streamppm.accumulators.scope import Scope
from streamppm.accumulators.statistics import Accumulators
from streamppm.accumulators.summary import Summary
from streamppm.estimators.estimate import estimate_from
from streamppm.options import Assumptions
from streamppm_connectors.cells import Cells

SETTINGS = ("theta", "users", "items", "long_tail", "dispersion", "seed")


def run_all(cases: Iterable[Case], processes: int) -> pl.DataFrame:
    """One row for each log, view and exposure model."""
    if processes == 1:
        batches = list(map(run, cases))
    else:
        with ProcessPoolExecutor(processes, get_context("spawn")) as pool:
            batches = list(pool.map(run, cases, chunksize=5))
    rows = [row for batch in batches for row in batch]
    numbers = dict.fromkeys(("raw_k", "found_theta", "low", "high"), pl.Float64)
    return pl.DataFrame(rows, schema_overrides=numbers, infer_schema_length=None)


def run(case: Case) -> list[dict]:
    log = case.simulation
    limits = {view.max_users for view in case.views}
    columns = {role: role for role in ("user", "item", "value")}
    kept = Scope(repeats="sum", spectrum=False, columns=columns)  # no pair repeats
    scopes = {n: replace(kept, max_users=n) for n in limits}
    accumulators = {limit: Accumulators(scope) for limit, scope in scopes.items()}
    for block in log.blocks():
        for accumulator in accumulators.values():
            accumulator.update(Cells(*block))
    frozen = {limit: accumulator.freeze()[0] for limit, accumulator in accumulators.items()}

    rows = []
    for view in case.views:
        statistics = frozen[view.max_users]
        assumed = Assumptions(
            likelihood="poisson",
            theta=log.theta if view.knows_theta else None,
            shape=(log.users, log.items) if view.knows_shape else None,
        )
        summary = Summary(statistics, statistics.moments.n, scopes[view.max_users], assumed)
        estimate = estimate_from(summary)
        rows += [
            {
                "prior": case.prior,
                "k": log.priors.k,
                **{name: getattr(log, name) for name in SETTINGS},
                "view": view.name,
                "cells": statistics.moments.n,
                "model": name,
                "valid": model.valid,
                "advised": estimate.advice is not None and estimate.advice.model == name,
                "raw_k": model.raw_k,
                "found_theta": model.theta,
                "low": model.interval and model.interval.low,
                "high": model.interval and model.interval.high,
                "warnings": " ".join(warning.code for warning in estimate.warnings),
            }
            for name, model in estimate.models.items()
        ]
    return rows
