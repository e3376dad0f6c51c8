"""Chooses how far a ranker follows time, by trying it on the log's own latest rows.

A fixed adjustment can lose a quarter where demand is steady. One stretch of rows can mislead too,
as the week before a holiday does, so two are rehearsed.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from streamppm.estimators.als import rounded
from streamppm.estimators.results import Estimate
from streamppm.progress import progress
from streamppm.training.adjustment import Adjustment
from streamppm.training.cell_times import CellTimes, cell_times
from streamppm.training.conjugate import Singles
from streamppm.training.factors import Factors
from streamppm.training.layout import revalued, scratch_array
from streamppm.training.matrix import Matrix
from streamppm.training.rehearsal import Contest, Rehearsal, returning_users
from streamppm.training.scanning import TimedRows
from streamppm.training.trainers import train
from streamppm.training.trainers.base import Setting
from streamppm.training.trainers.ials import WeightedALS
from streamppm.training.workers import Workers
from streamppm_native.arrays import Floats

STRETCH = 0.05  # of the rows
MOST_FACTORS, FIRST_SWEEPS, LATER_SWEEPS = 96, 4, 2  # of a rehearsal's model
MEMORIES = (None, 30.0, 10.0, 3.0, 1.0)
# Multiples of the estimated one. Listed items are busier than most, so their past can fade sooner.
HALF_LIVES = (1 / 16, 1 / 8, 1 / 4, 1 / 2, 1, 2, 4)
STRENGTHS = (0.0, 0.125, 0.25, 0.375, 0.5, 0.75, 1.0, 1.25, 1.5)
POPULARITIES = (0.0, 0.125, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0)
OWN_WEIGHTS = (0.0, 0.05, 0.1, 0.2, 0.4, 0.8, 1.6, 3.2, 6.4)
FEWEST_USERS = 10
UNCHECKED = Adjustment(strength=0.25, popularity=0.5)  # mild, for too few users to check it on
# Settings are scored on the same users, so their gaps are far sharper than one score's error.
SHARPNESS = 8
TOLL = 0.05  # of plain recall, for each unit of strength: too much loses more than too little
CLEAR_ERRORS = 3


class HalfLives(NamedTuple):
    """What the estimate leaves to be tried."""

    days: tuple[float, ...]  # none if items' exposure is steady

    @classmethod
    def of(cls, estimate: Estimate) -> "HalfLives":
        if not (days := estimate.half_life_days):
            return cls(())
        if estimate.assumptions.half_life_days:
            return cls((days,))
        return cls(tuple(rounded(days * multiple) for multiple in HALF_LIVES))

    @property
    def middle(self) -> float | None:
        return self.days[len(self.days) // 2] if self.days else None


def calibrated(
    matrix: Matrix,
    rows: TimedRows,
    times: CellTimes,
    estimate: Estimate,
    setting: Setting,
    workers: Workers,
    temp_dir: str | None,
) -> Adjustment:
    half_lives = HalfLives.of(estimate)
    rehearsals = list(_rehearsals(matrix, rows, times, setting, workers, temp_dir))
    contests = [each.contest(_extremes(half_lives.middle)) for each in rehearsals]
    adjustment = Adjustment(half_lives.middle)
    users = sum(contest.scored_users for contest in contests)
    if users >= FEWEST_USERS:
        recalls = map(partial(_recalls, half_lives, workers), rehearsals, contests)
        adjustment = _best_for_new_items(np.concatenate(list(recalls), axis=-1), half_lives)
    elif half_lives.days:
        adjustment = replace(UNCHECKED, half_life_days=half_lives.middle)
    adjustment = replace(adjustment, checked_users=users if users >= FEWEST_USERS else 0)
    if not any(each.has_repeats for each in rehearsals):
        return adjustment if not rehearsals else replace(adjustment, own_weight=0.0)
    recalls = map(partial(_recalls_with_seen, adjustment), rehearsals, contests)
    return _best_with_seen(np.concatenate(list(recalls), axis=-1), adjustment)


def _rehearsals(
    matrix: Matrix,
    rows: TimedRows,
    times: CellTimes,
    setting: Setting,
    workers: Workers,
    temp_dir: str | None,
) -> Iterator[Rehearsal]:
    """The earlier stretch first, whose model the later one goes on from."""
    cuts = (rows.period.without_latest(stretches * STRETCH) for stretches in (2, 1))
    periods = {period.end: period for period in cuts}
    before = [
        cell_times(matrix, rows.chunks, period, workers, temp_dir, end)
        for end, period in periods.items()
    ]
    priors = replace(setting.priors, k=min(setting.priors.k, MOST_FACTORS))
    factors: Factors | None = None
    for early, later in zip(before, [*before[1:], times], strict=True):
        if not early.rows.any():
            continue
        values = scratch_array(matrix.size, np.float32, temp_dir)
        for cells in matrix.users.cell_spans():
            shares = np.where(times.rows[cells], early.rows[cells] / times.rows[cells].clip(1), 1)
            values[cells] = matrix.users.values[cells].clip(0, 1e38) * shares
        part = revalued(matrix, values, workers, temp_dir)
        own = replace(setting, priors=priors, sweeps=LATER_SWEEPS if factors else FIRST_SWEEPS)
        with progress("Rehearsing on the latest rows") as show:
            factors, _ = train(WeightedALS, part, own, workers, show, factors)
        if len(users := returning_users(matrix.users, early.rows, later.rows)):
            yield Rehearsal(factors, part, early, later.rows, users, own, workers)


def _extremes(half_life: float | None) -> list[Adjustment]:
    if not half_life:
        return [Adjustment(memory=MEMORIES[2])]
    return [Adjustment(half_life, 0.25, 0, MEMORIES[1]), Adjustment(half_life, 1, 1, MEMORIES[3])]


def _recalls(
    half_lives: HalfLives, workers: Workers, rehearsal: Rehearsal, contest: Contest
) -> Floats:
    """By memory, half-life, strength, popularity and user."""
    contest = contest.decisive()
    items, exposures = contest.items, list(map(rehearsal.exposure, half_lives.days))
    scales = [[each.scales(strength)[items] for strength in STRENGTHS] for each in exposures]
    populars = [each.popular[items] for each in exposures]

    def of_memory(relevances: tuple[Singles, Singles]) -> list[list[Floats]]:
        whole, rest = relevances
        if not exposures:
            return [[contest.recalls(whole, whole, [0])]]
        return [
            [
                np.concatenate(
                    [
                        contest.recalls(whole * scale, popular, POPULARITIES[:1]),
                        contest.recalls(rest * scale, popular, POPULARITIES[1:]),
                    ]
                )
                for scale in by_strength
            ]
            for by_strength, popular in zip(scales, populars, strict=True)
        ]

    relevances = [rehearsal.relevances(contest, memory) for memory in MEMORIES]
    return np.array(workers.map(of_memory, relevances))


def _best_for_new_items(recalls: Floats, half_lives: HalfLives) -> Adjustment:
    plain, strengths = recalls[0, 0, 0, 0], np.array(STRENGTHS[: recalls.shape[2]])
    place = _likeliest(recalls, TOLL * plain.mean() * strengths[:, None])
    (memory, half_life, strength, popularity), gains = place, recalls[place] - plain
    # Where the estimate saw nothing in the times, only a clear gain overrules it.
    errors = 0 if half_lives.days else CLEAR_ERRORS
    if gains.mean() <= errors * gains.std() / math.sqrt(len(gains)):
        return Adjustment(half_lives.middle)
    days = half_lives.days[half_life] if half_lives.days else None
    return Adjustment(days, STRENGTHS[strength], POPULARITIES[popularity], MEMORIES[memory])


def _recalls_with_seen(adjustment: Adjustment, rehearsal: Rehearsal, of_new: Contest) -> Floats:
    """By whether a user's own rows fade, their weight, and user."""
    contest = rehearsal.with_seen(of_new)
    scores = rehearsal.scores(contest, adjustment)
    owns = (rehearsal.own_rows(contest, fades) for fades in (False, True))
    return np.array([contest.recalls(scores, own, OWN_WEIGHTS) for own in owns])


def _best_with_seen(recalls: Floats, adjustment: Adjustment) -> Adjustment:
    if recalls.shape[-1] < FEWEST_USERS:
        return adjustment
    fades = int(recalls.mean(axis=-1).max(axis=-1).argmax())
    [weight] = _likeliest(recalls[fades])
    return replace(adjustment, own_weight=OWN_WEIGHTS[weight], own_fades=bool(fades))


def _likeliest(recalls: Floats, tolls: Floats | float = 0) -> tuple[int, ...]:
    """The middle of the places that score about as well as the best, which is steadier than it."""
    means = recalls.mean(axis=-1) - tolls
    of_best = recalls[np.unravel_index(means.argmax(), means.shape)]
    error = of_best.std() / math.sqrt(len(of_best)) or 1e-9
    weights = np.exp(SHARPNESS * (means - means.max()) / error)
    return tuple(round(np.average(axis, weights=weights)) for axis in np.indices(means.shape))
