"""Tells what a log's values are, from their range and spread."""

import math
import re

import numpy as np

from streamppm.accumulators.moments import Moments
from streamppm.accumulators.summary import MOST_REPEATS, Summary
from streamppm_native.arrays import Floats

SHORT_SCALE, LONG_SCALES = 10, (20, 100)
# In standard deviations. A scale ends near its mean, and a tail goes on far past it.
SCALE_END, TAIL, WIDEST_SCALE = 3, 5, 30
LOPSIDED = 2.5  # times as far above the mean as below it
MOST_EVENTS = 6  # kinds of them, each with its weight
FEWEST_VIEWS = 0.4  # the share of the lightest event
FEWEST_CELLS = 100  # in which a step of a scale would be missed
WEIGHT_NAME, RATING_NAME = re.compile("weight|confidence|strength"), re.compile("rating|star")


def kind_of(summary: Summary, are_counts: bool = False) -> str:
    """One of clicks, weights, ratings, counts and amounts, such as hours or money."""
    cells, scope = summary.statistics.moments, summary.scope
    if cells.is_constant:
        return "clicks"
    are_sums = scope.repeats == "sum" and summary.repeat_share > MOST_REPEATS
    if not (are_counts or scope.counted):
        is_scale = not are_sums and _is_rating_scale(cells)
        are_weights = _are_event_weights(summary, is_scale)
        if is_scale and summary.default_task:  # a state that has settled the doubt keeps to that
            are_weights = summary.default_task == "rank"
        if are_weights or is_scale:
            return "weights" if are_weights else "ratings"
    return "amounts" if cells.fractional or cells.minimum < 0 else "counts"


def _is_rating_scale(cells: Moments) -> bool:
    sd = math.sqrt(cells.variance) or math.inf
    above, below = (cells.maximum - cells.mean) / sd, (cells.mean - cells.minimum) / sd
    is_short = max(cells.maximum, -cells.minimum) <= SHORT_SCALE
    has_tail = above > max(LOPSIDED * below, TAIL * is_short)
    if cells.fractional:
        return not has_tail and above + below < WIDEST_SCALE
    if is_short and cells.minimum == 1:
        return above <= LOPSIDED * below  # quantities are mostly 1
    if is_short:
        return not has_tail or cells.maximum - cells.minimum == 1  # likes may well be rare
    return cells.maximum in LONG_SCALES and above < SCALE_END and cells.minimum >= -cells.maximum


def _are_event_weights(summary: Summary, could_be_ratings: bool) -> bool:
    """Such as 1 for a view and 5 for a purchase. Ratings and counts take every step between their
    ends. And the lightest event is common, where the lowest grade of a scale is mostly rare."""
    cells, name = summary.statistics.moments, summary.scope.columns["value"].lower()
    if could_be_ratings and WEIGHT_NAME.search(name):
        return True
    levels, shares = _levels(summary)
    if cells.minimum <= 0 or cells.n < FEWEST_CELLS or not 1 < len(levels) <= MOST_EVENTS:
        return False
    is_named_rating = bool(RATING_NAME.search(name))
    if (could_be_ratings or is_named_rating) and shares[0] < FEWEST_VIEWS:
        return False
    steps = np.diff(levels[shares * cells.n >= 5]) / levels[0]  # counts thin out at their top
    if not np.allclose(steps, steps[:1], rtol=0.1) or (steps > 1.1).any():
        return not (is_named_rating and shares.argmax())
    grow_rarer = shares[0] > 0.5 and (np.diff(shares) < 0).all() and np.allclose(steps, 1, rtol=0.1)
    return could_be_ratings and bool(grow_rarer) and not is_named_rating


def _levels(summary: Summary) -> tuple[Floats, Floats]:
    """The distinct values and their shares, as far as they are known."""
    cells = summary.statistics.moments
    above, below = cells.maximum - cells.mean, cells.mean - cells.minimum
    if math.isclose(cells.variance, above * below):  # Bhatia and Davis's bound: only two reach it
        return np.array([cells.minimum, cells.maximum]), np.array([above, below]) / (above + below)
    levels, counts = np.unique(summary.statistics.panel.value, return_counts=True)
    return levels, counts / max(counts.sum(), 1)
