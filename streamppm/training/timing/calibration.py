"""Chooses how far a ranker follows time, by trying it on the log's own latest rows.

A fixed adjustment can lose a quarter where demand is steady. One stretch of rows can mislead too,
as the week before a holiday does, so two are rehearsed.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from streamppm.estimators.als import rounded
from streamppm.estimators.results import Estimate
from streamppm.progress import progress
from streamppm.training.factors import Factors
from streamppm.training.layout import revalued, scratch_array
from streamppm.training.matrix import Matrix
from streamppm.training.timing.adjustment import Adjustment, Exposure
from streamppm.training.timing.cell_times import CellTimes, cell_times
from streamppm.training.timing.period import Period, TimedRows
from streamppm.training.timing.rehearsal import Contest, Rehearsal, returning_users
from streamppm.training.trainers import train
from streamppm.training.trainers.base import Setting, Trainer
from streamppm.training.workers import Workers
from streamppm_native.arrays import Floats

STRETCH = 0.05  # of the rows
MOST_FACTORS, FIRST_SWEEPS, LATER_SWEEPS = 96, 4, 2  # of a rehearsal's model
MEMORIES = (None, 30.0, 10.0, 3.0, 1.0)
# Multiples of the estimated one. Listed items are busier than most, so their past can fade sooner.
HALF_LIVES = (1 / 16, 1 / 8, 1 / 4, 1 / 2, 1, 2, 4)
UNMEASURED = 1 / 16  # of the period: the half-life to start from, if none was estimated
STRENGTHS = (0.0, 0.125, 0.25, 0.375, 0.5, 0.75, 1.0, 1.25, 1.5)
POPULARITIES = (0.0, 0.125, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0)
OWN_WEIGHTS = (0.0, 0.05, 0.1, 0.2, 0.4, 0.8, 1.6, 3.2, 6.4)
FEWEST_USERS = 10
MILD_STRENGTH, MILD_POPULARITY = 0.25, 0.5  # for fewer: they gain even on steady groceries
# Settings are scored on the same users, so their gaps are far sharper than one score's error.
SHARPNESS = 8
TOLL = 0.05  # of plain recall, for each unit of strength: too much loses more than too little


class Training(NamedTuple):
    """The run whose factors are to be adjusted."""

    trainer: type[Trainer]
    matrix: Matrix
    setting: Setting
    workers: Workers
    temp_dir: str | None


def calibrated(
    training: Training, rows: TimedRows, times: CellTimes, estimate: Estimate
) -> Adjustment:
    """Without a half-life the factors stay as they are, and only repeats are left to weigh."""
    days, has_repeats = _half_life(estimate, rows.period), times.rows.max() > 1
    adjustment = Adjustment(days, own_weight=float(has_repeats))
    if not (days or has_repeats):
        return adjustment
    rehearsals = list(_rehearsals(training, rows, times))
    contests = [each.contest(_extremes(days)) for each in rehearsals]
    if days and sum(contest.scored_users for contest in contests) < FEWEST_USERS:
        mild = replace(adjustment, strength=MILD_STRENGTH, popularity=MILD_POPULARITY)
        adjustment = mild if estimate.half_life_days else replace(adjustment, half_life_days=None)
    elif days:
        is_given = estimate.assumptions.half_life_days
        half_lives = [days] if is_given else [rounded(days * each) for each in HALF_LIVES]
        recalls = map(partial(_recalls, half_lives, training.workers), rehearsals, contests)
        adjustment = _best_for_new_items(adjustment, half_lives, _pooled(recalls))
        scored = (r.users[c.is_scored] for r, c in zip(rehearsals, contests, strict=True))
        adjustment = replace(adjustment, checked_users=len(set().union(*scored)))
    if not (has_repeats and rehearsals):
        return adjustment
    recalls = map(partial(_recalls_with_seen, adjustment), rehearsals, contests)
    return _best_with_seen(adjustment, _pooled(recalls))


def _half_life(estimate: Estimate, period: Period) -> float | None:
    """A sample of the pairs can miss a trend that all of them show, so it rules none out."""
    summary = estimate.summary
    saw_all = summary.scope.spectrum and summary.statistics.timeline.share == 1
    return estimate.half_life_days or (None if saw_all else rounded(period.days * UNMEASURED))


def _rehearsals(training: Training, rows: TimedRows, times: CellTimes) -> Iterator[Rehearsal]:
    """The earlier stretch first, whose model the later one goes on from."""
    trainer, matrix, setting, workers, temp_dir = training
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
            factors, _ = train(trainer, part, own, workers, show, factors)
        if len(users := returning_users(matrix.users, early.rows, later.rows)):
            yield Rehearsal(factors, part, early, later.rows, users, own, workers)


def _extremes(half_life: float | None) -> list[Adjustment]:
    if not half_life:
        return [Adjustment()]
    return [Adjustment(half_life / 2, 0.25, 0, 30), Adjustment(half_life / 2, 1, 1, 3)]


def _recalls(
    half_lives: list[float], workers: Workers, rehearsal: Rehearsal, contest: Contest
) -> Floats:
    """By memory, half-life, strength, popularity and user."""
    contest, exposures = contest.decisive(), list(map(rehearsal.exposure, half_lives))
    relevances = [rehearsal.relevances(contest, memory) for memory in MEMORIES]

    def of_exposure(exposure: Exposure) -> Floats:
        shape = len(MEMORIES), len(STRENGTHS), len(POPULARITIES), contest.scored_users
        recalls, popular = np.empty(shape), exposure.popular[contest.items]
        for strength, scales in enumerate(
            exposure.scales(each)[contest.items] for each in STRENGTHS
        ):
            for own, (whole, rest) in zip(recalls[:, strength], relevances, strict=True):
                own[:1] = contest.recalls(whole * scales, popular, POPULARITIES[:1])
                own[1:] = contest.recalls(rest * scales, popular, POPULARITIES[1:])
        return recalls

    return np.stack(workers.map(of_exposure, exposures), axis=1)


def _best_for_new_items(plain: Adjustment, half_lives: list[float], recalls: Floats) -> Adjustment:
    of_plain = recalls[0, 0, 0, 0].mean()
    place = _likeliest(recalls, TOLL * of_plain * np.array(STRENGTHS)[:, None])
    if recalls[place].mean() <= of_plain:
        return plain
    memory, half_life, strength, popularity = place
    return replace(
        plain,
        half_life_days=half_lives[half_life],
        strength=STRENGTHS[strength],
        popularity=POPULARITIES[popularity],
        memory=MEMORIES[memory],
    )


def _recalls_with_seen(adjustment: Adjustment, rehearsal: Rehearsal, of_new: Contest) -> Floats:
    """By whether a user's own rows fade, their weight, and user."""
    contest = rehearsal.with_seen(of_new)
    scores = rehearsal.scores(contest, adjustment)
    owns = (rehearsal.own_rows(contest, fades) for fades in (False, True))
    return np.array([contest.recalls(scores, own, OWN_WEIGHTS) for own in owns])


def _best_with_seen(adjustment: Adjustment, recalls: Floats) -> Adjustment:
    if recalls.shape[-1] < FEWEST_USERS:
        return adjustment
    fades = int(recalls.mean(axis=-1).max(axis=-1).argmax())
    [weight] = _likeliest(recalls[fades])
    return replace(adjustment, own_weight=OWN_WEIGHTS[weight], own_fades=bool(fades))


def _pooled(recalls: Iterable[Floats]) -> Floats:
    return np.concatenate(list(recalls), axis=-1)


def _likeliest(recalls: Floats, tolls: Floats | float = 0) -> tuple[int, ...]:
    """The middle of the places that score about as well as the best, which is steadier than it."""
    means = recalls.mean(axis=-1) - tolls
    of_best = recalls[np.unravel_index(means.argmax(), means.shape)]
    error = of_best.std() / math.sqrt(len(of_best)) or 1e-9
    weights = np.exp(SHARPNESS * (means - means.max()) / error)
    return tuple(round(np.average(axis, weights=weights)) for axis in np.indices(means.shape))
