"""Whether the advised settings have changed by more than their own noise."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from streamppm.estimators.advice import Advice
from streamppm.estimators.interval import Z
from streamppm.estimators.results import FIRST_ADVICE, Change, Estimate
from streamppm.estimators.sides import EXCESS, OTHERS, PAIR_TERM, SUM

ERRORS = 3  # standard errors of a difference, which chance passes once in 400 times
K_ERRORS = 2  # its intervals are wide already
SMALLEST_MOVE = 0.1  # a long log has hardly any noise, but less than this would change no model
ROUGH_K_ERROR = 0.2  # of log K̂, under a model that gives no interval
K = "K"

# Under "" for the whole log, and "=" and its name for a segment: its choices, and its figures.
Baselines = Mapping[str, Mapping[str, Any]]


class Figure(NamedTuple):
    value: float
    error: float
    smallest_move: float


def with_change(
    estimate: Estimate,
    change: Change,
    segment_rows: Mapping[str, int],
    before: Baselines,
    is_retasked: bool,
) -> tuple[Estimate, Baselines]:
    """And the baselines to keep. Each stays until `retrain` is true, so slow drift adds up."""
    after = {}

    def judged(key: str, each: Estimate, own: Change) -> Estimate:
        if change.rows or is_retasked:
            now = _baseline(each)
            why = "; ".join(_moves(before[key], now)) if key in before else FIRST_ADVICE
            after[key] = now if why else before[key]
            own = replace(own, retrain=True, why=f"{why[0].upper()}{why[1:]}.") if why else own
        return replace(each, change=own)

    names = list(estimate.segments or ())
    changes = [change, *(Change(segment_rows.get(name, 0), None, None) for name in names)]
    populations = estimate.by_population()
    whole, *segments = map(judged, populations, populations.values(), changes)
    return replace(whole, segments=dict(zip(names, segments, strict=True)) or None), after


def baselines_of(estimate: Estimate) -> Baselines:
    return {key: _baseline(each) for key, each in estimate.by_population().items()}


def _moves(then: Mapping[str, Any], now: Mapping[str, Any]) -> Iterator[str]:
    for name in (name for name in now if name in then and now[name] != then[name]):
        if isinstance(now[name], str):
            yield f"{name} went from {then[name]} to {now[name]}"
        elif _is_moved(name, old := Figure(*then[name]), new := Figure(*now[name])):
            shown = "the log's own K" if name == K and "the clicks" in now else name  # not ALS's
            yield f"{shown} went from {old.value:.3g} to {new.value:.3g}"


def _is_moved(name: str, old: Figure, new: Figure) -> bool:
    gap, noise = abs(new.value - old.value), math.hypot(old.error, new.error)
    if name == K:  # its errors are those of its logarithm
        is_beyond_noise = abs(math.log(new.value / old.value)) > K_ERRORS * noise
    else:
        is_beyond_noise = gap > ERRORS * noise
    return is_beyond_noise and gap > min(old.smallest_move, new.smallest_move)


def _baseline(estimate: Estimate) -> dict[str, Any]:
    """What the advice is made of. The priors follow from K and the moments."""
    if (advice := estimate.advice) is None:
        return {"the advice": "none"}
    # A count may differ by one from hold-out to hold-out, even where it ends sharply.
    least = max(SMALLEST_MOVE * advice.k, 1) * (advice.k_source != "given")
    figures = {K: Figure(advice.k, _error_of_log_k(estimate, advice), least), **_moments(estimate)}
    if als := advice.als:
        error = math.sqrt(1 / estimate.log.users + 1 / estimate.log.items)
        for name, value in (("alpha", als.alpha), ("regularization", als.regularization)):
            figures[f"the {name} of ALS"] = Figure(value, error * value, SMALLEST_MOVE * value)
    finite = {name: list(each) for name, each in figures.items() if np.isfinite(each).all()}
    choices = {"the advice": f"{advice.task} ({advice.likelihood})"}
    if als:
        choices["the clicks"] = "weighted" if estimate.clicks.is_weighted else "equal"
    return {**choices, **finite}


def _error_of_log_k(estimate: Estimate, advice: Advice) -> float:
    spectrum, interval = estimate.spectrum, estimate.models[advice.model].interval
    if advice.k_source == "estimate":
        return math.log(interval.high / interval.low) / (2 * Z) if interval else ROUGH_K_ERROR
    if spectrum is None or advice.k_source in ("given", "default"):
        return 0.0
    low, high = max(spectrum.interval.low, 1), max(spectrum.interval.high, 1)
    if advice.k_source == "projected":  # the rest of its interval is doubt, the same every day
        return max(math.log(max(spectrum.panel.k, 1) / low) / Z, ROUGH_K_ERROR)
    return math.log(high / low) / (2 * Z)


def _moments(estimate: Estimate) -> dict[str, Figure]:
    """Errors by each id's influence: cells that share a user or an item vary together."""
    statistics, observed = estimate.summary.statistics, estimate.models["observed"]
    cells, figures, by_mean, by_variance = statistics.moments, {}, 0.0, 0.0
    if cells.is_constant:
        return {}
    sd = math.sqrt(cells.variance)
    for side, sums, variance in (
        ("users", estimate.evidence.users, observed.user_variance),
        ("items", estimate.evidence.items, observed.item_variance),
    ):
        share = (variance or 0) / cells.variance
        by_mean += sums.squares(SUM) / sums.cells
        by_variance += sums.squares(EXCESS) / sums.cells
        if variance is not None and sums.pairs:
            on_share = sums.squares(PAIR_TERM - OTHERS * share)
            error, least = math.sqrt(on_share) / sums.pairs, max(2 * share, 0.2)
            name = f"the {side}' share of the variance"
            figures[name] = Figure(share, error, SMALLEST_MOVE * least)
    mean = Figure(cells.mean, sd * math.sqrt(by_mean / cells.n), SMALLEST_MOVE * sd)
    spread = Figure(sd, sd * math.sqrt(by_variance / cells.n) / 2, SMALLEST_MOVE * sd)
    return {"the mean": mean, "the standard deviation": spread, **figures}
