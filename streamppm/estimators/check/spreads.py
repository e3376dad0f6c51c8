"""Compares how cells and totals are spread over users and over items: the standard deviation of
their logarithms, among the ids that have any."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamppm.estimators.check.comparison import DRAWS, Comparison
from streamppm.estimators.evidence import Evidence
from streamppm.estimators.likelihoods.base import Match

_FACTORS, _FEWEST_IDS, _MOST_IDS = 1 << 18, 512, 8192  # that are drawn, for all the replicates
_LEAST_SLACK = 0.1


def compare_spreads(
    evidence: Evidence, match: Match, random: np.random.Generator
) -> Iterator[Comparison]:
    statistics, shape = evidence.summary.statistics, (evidence.log.users, evidence.log.items)
    size = min(max(_FACTORS // match.priors.k, _FEWEST_IDS), _MOST_IDS)
    exposures = evidence.popularity.activity, evidence.popularity.popularity
    for side, sums in enumerate((evidence.users, evidence.items)):
        if match.exposed is None:
            exposed = exposures[side].at((np.arange(size) + 0.5) / size).astype(np.int64)
        else:
            exposed = random.binomial(shape[1 - side], match.exposed, size)
        above_zero, totals = match.priors.totals(side, exposed, random) or (exposed, None)
        is_kept = match.exposed is None or statistics.moments.zeros
        figures: dict[str, tuple[float, NDArray[Any]]]
        figures = {
            "cells": (math.sqrt(sums.sizes.log_variance), exposed if is_kept else above_zero)
        }
        if totals is not None and statistics.moments.minimum >= 0:
            figures["totals"] = sums.spread_of_totals, totals
        replicates = random.integers(size, size=(DRAWS, min(shape[side], size // 4)))
        for name, (of_log, of_ids) in figures.items():
            drawn = np.array([_spread(of_ids[each]) for each in replicates])
            yield Comparison.with_draws(f"{sums.table.role}_{name}", of_log, drawn, _LEAST_SLACK)


def _spread(amounts: NDArray[Any]) -> float:
    positive = amounts[amounts > 0]
    return float(np.log(positive).std()) if len(positive) else 0.0
