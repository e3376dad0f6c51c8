"""Chooses K, between the K̂ of the moments and the count of the spectrum."""

from dataclasses import dataclass
from typing import NamedTuple

from streamppm.estimators.evidence import LogFacts, ModelEstimate
from streamppm.estimators.matching import whole_k
from streamppm.estimators.spectrum.measure import MOST_FACTORS, Interval, Spectrum

DEFAULT_K = 10
WIDE_INTERVAL = 4
CLIFF_ERROR = 2  # factors
UNKNOWN_ERROR = 1.5  # as a ratio, for a K̂ that has no interval


@dataclass(frozen=True)
class Trust:
    """What speaks against the advised K and priors. The warnings are made from it."""

    no_factors: bool = False  # the spectrum shows none
    too_sparse: bool = False  # and would hardly show any
    overdispersed: bool = False  # K̂ was passed over, since it counts noise
    plain_priors: bool = False  # none match the moments
    # Of an advised K̂:
    unconfirmed: bool = False  # the spectrum shows far fewer
    lacks_zeros: bool = False
    uneven_exposure: bool = False
    wide_interval: bool = False
    exceeds_shape: bool = False
    small_log: bool = False

    @property
    def discredits_k_hat(self) -> bool:
        misfits = self.lacks_zeros or self.uneven_exposure
        return misfits or self.wide_interval or self.exceeds_shape or self.small_log


class MomentK(NamedTuple):
    """The K̂ of the model that suits the log."""

    k: float
    low: float
    high: float
    is_credible: bool

    @classmethod
    def of(cls, model: ModelEstimate, log: LogFacts, fits: bool) -> "MomentK | None":
        if not model.k:
            return None
        span = model.interval or Interval(model.k / UNKNOWN_ERROR, model.k * UNKNOWN_ERROR, 0)
        is_possible = whole_k(model.k) <= min(log.users, log.items)
        is_narrow = span.high <= WIDE_INTERVAL * span.low
        return cls(model.k, span.low, span.high, fits and is_possible and is_narrow)


class Choice(NamedTuple):
    k: int
    source: str  # "spectrum", "projected", "estimate", "given" or "default"
    why: str
    trust: Trust = Trust()


def is_far_above(k: float, other: float) -> bool:
    return k > 2 * other + CLIFF_ERROR


def choose_k(moments: MomentK | None, spectrum: Spectrum | None) -> Choice | None:
    """K̂ also counts factors that are too weak to see, so it stands unless it is discredited."""
    if moments is None:
        return counted(spectrum) if spectrum else None
    k_hat = Choice(whole_k(moments.k), "estimate", "K is the K̂ of the log's mean and variances.")
    if spectrum is None:
        return k_hat
    if _contradicts(spectrum, moments):
        return counted(spectrum, overdispersed=moments.low > spectrum.k + CLIFF_ERROR)
    # A K̂ that is merely vague still says more than a spectrum that shows nothing.
    if moments.k > MOST_FACTORS or (not moments.is_credible and (spectrum.k or moments.low < 2)):
        return counted(spectrum)
    return k_hat._replace(trust=Trust(unconfirmed=is_far_above(moments.k, spectrum.k)))


def _contradicts(spectrum: Spectrum, moments: MomentK) -> bool:
    # Dropping the values adds directions of its own, so a higher cliff there proves nothing.
    is_outside = spectrum.k < moments.low or (spectrum.k > moments.high and spectrum.of == "values")
    return spectrum.ending == "cliff" and is_outside and abs(spectrum.k - moments.k) > CLIFF_ERROR


def counted(spectrum: Spectrum, overdispersed: bool = False) -> Choice:
    too_sparse = not spectrum.k and spectrum.is_thin
    trust = Trust(not (spectrum.k or too_sparse), too_sparse, overdispersed)
    if too_sparse and spectrum.panel.share < 1:
        return Choice(DEFAULT_K, "default", "K is not an estimate.", trust)
    if too_sparse:
        return Choice(1, "default", "Few cells share a user or an item.", trust)
    if not spectrum.k:
        return Choice(1, "spectrum", "No factor helps to predict held-out cells.", trust)
    if spectrum.k > spectrum.panel.k:
        why = f"A sample of users shows {spectrum.panel.k}, and more users show more factors."
        return Choice(spectrum.k, "projected", why, trust)
    why = f"One factor carries {spectrum.baseline}, and the others help to predict held-out cells."
    if spectrum.of == "logs":
        why = "So many help to predict held-out cells, beyond users' and items' own effects."
    return Choice(spectrum.k, "spectrum", why, trust)
