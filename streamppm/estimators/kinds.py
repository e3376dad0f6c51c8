"""Tells what a log's values are, from their range and spread."""

import math

from streamppm.accumulators.moments import Moments
from streamppm.accumulators.summary import Summary

SHORT_SCALE, LONG_SCALES = 10, (20, 100)
# In standard deviations. A scale ends near its mean, and a tail goes on far past it.
SCALE_END, TAIL, WIDEST_SCALE = 3, 5, 30
LOPSIDED = 2.5  # times as far above the mean as below it


def kind_of(summary: Summary) -> str:
    """One of clicks, ratings, counts and amounts, such as hours or quantities with returns."""
    cells = summary.statistics.moments
    if cells.is_constant:
        return "clicks"
    is_counts = summary.scope.counted or summary.assumptions.likelihood == "poisson"
    if not is_counts and _is_rating_scale(cells):
        return "ratings"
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


def lacks_large_counts(summary: Summary) -> bool:
    """Without `--task`, such a log has always been trained and exported as ratings."""
    cells = summary.statistics.moments
    fits = cells.fractional > 0 or cells.minimum < 0 or cells.maximum <= SHORT_SCALE
    return fits and not (summary.scope.counted or cells.is_constant)
