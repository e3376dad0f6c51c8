"""From a cross-validated curve to the number of directions that are signal."""

import math
from typing import NamedTuple

import numpy as np

from streamppm.estimators.spectrum.subspace import Curve
from streamppm_native.arrays import Floats

LEAST_SIGNAL = 0.1  # the share of its singular value that a direction must keep on held-out cells
# A fading curve crosses any one threshold at a place that chance moves, so many are averaged.
THRESHOLDS = np.linspace(0.5, 1.5, 21) * LEAST_SIGNAL
STANDARD_ERRORS = 3
WINDOW, CLIFF_DROP = 5, 0.35  # of the mean share of signal, from five directions to the next five
LOWEST_CLIFF = 3  # real logs often have one or two directions far above the rest
HIGH_CLIFF, PLATEAU = 1 / 3, 0.4  # shares of signal, and their ratio
MOST_BEND = 0.25  # of the first direction: popularity alone gives a third one about half of that
DRAWS, LEVEL = 100, 0.9


class Count(NamedTuple):
    k: int
    is_cliff: bool


def count(curve: Curve, trivial: int, seeks_cliff: bool = True) -> Count:
    """No factors are counted unless more than chance lies beyond the `trivial` directions."""
    singular_values, held_out, variance = curve
    k = _fade(singular_values, held_out)
    is_third_real = trivial == 3 <= k and held_out[2] > MOST_BEND * held_out[0]
    beyond = slice(trivial - is_third_real, k)
    if held_out[beyond].sum() <= STANDARD_ERRORS * math.sqrt(variance[beyond].sum()):
        return Count(0, False)
    cliff = _cliff(curve, k) if seeks_cliff else None
    return Count(cliff or k, cliff is not None)


def count_of_sample(curve: Curve, trivial: int) -> Count:
    """Factors that fade may also end at once, where a sample can show no weaker one. So its cliff
    must follow strong directions, or ones that are about as strong as the first."""
    faded = count(curve, trivial, seeks_cliff=False)
    # Popularity stands far above a sample's weak factors, and would make them seem to fall.
    if not (cliff := faded.k and _cliff(curve, faded.k, first=min(trivial, 1))):
        return faded
    shares = curve.held_out[:cliff] / curve.singular_values[:cliff].clip(min=1e-30)
    needed = min(HIGH_CLIFF, PLATEAU * shares[trivial:].max(initial=0))
    return Count(cliff, True) if shares[-2:].mean() >= needed else faded


def spread(curve: Curve, trivial: int) -> tuple[int, int]:
    """The counts between which other hold-outs would keep most runs."""
    # Doubled, since another hold-out also turns the directions, which `variance` leaves out.
    random, errors = np.random.default_rng(0), 2 * np.sqrt(curve.variance)
    draws = (curve._replace(held_out=random.normal(curve.held_out, errors)) for _ in range(DRAWS))
    tail, (k, is_cliff) = round(DRAWS * (1 - LEVEL) / 2), count(curve, trivial)
    counts = sorted(count(each, trivial, is_cliff).k for each in draws)
    return min(counts[tail], k), max(counts[-1 - tail], k)


def _fade(singular_values: Floats, held_out: Floats) -> int:
    """The mean, over the thresholds t, of the k that maximises Σ (hⱼ − t sⱼ) for j ≤ k."""
    gains = np.cumsum(held_out) - THRESHOLDS[:, None] * np.cumsum(singular_values)
    return round(float(((gains.argmax(axis=1) + 1) * (gains.max(axis=1) > 0)).mean()))


def _cliff(curve: Curve, near: int, first: int = 0) -> int | None:
    """Where the share of signal falls at once, if it does so just before it has faded."""
    lengths = curve.singular_values.clip(min=1e-30)
    shares, errors = curve.held_out / lengths, np.sqrt(curve.variance) / lengths
    shares = shares.clip(0, 1)  # dense cells drive the noise's share below zero, which is no fall
    falls = {}
    for k in range(max(min(near - WINDOW, near // 2), LOWEST_CLIFF), min(near + 2, len(shares))):
        before, after = shares[max(k - WINDOW, 0) : k].mean(), shares[k : k + WINDOW].mean()
        step, chance = shares[k - 1] - shares[k], math.hypot(*errors[k - 1 : k + 1])
        # A curve that has been falling this fast all along is fading.
        slope = -np.diff(shares[max(k - 2 * WINDOW, first) : k]).mean()
        is_sharp = step >= max(LEAST_SIGNAL, 2 * after, STANDARD_ERRORS * chance, 4 * slope)
        if is_sharp or (k >= WINDOW and before - after >= max(CLIFF_DROP, 1.5 * WINDOW * slope)):
            falls[k] = step + before - after
    return max(falls, key=falls.__getitem__, default=None)
