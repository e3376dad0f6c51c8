"""Chooses K, between the K̂ of the moments and the count of the spectrum."""

from typing import NamedTuple

from streamppm.errors import RunWarning
from streamppm.estimators.matching import whole_k
from streamppm.estimators.results import Interval, LogFacts, ModelEstimate, Spectrum
from streamppm.estimators.spectrum.measure import MOST_FACTORS

DEFAULT_K = 10
FEW_IDS, FEW_CELLS = 30, 1000
WIDE_INTERVAL = 4
CLIFF_ERROR = 2  # factors
UNKNOWN_ERROR = 1.5  # as a ratio, for a K̂ that has no interval
THIN_LINKAGE, THIN_SAMPLE = 15, 100  # a sample must also rule out the factors that all users show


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
    source: str
    why: str
    warnings: tuple[RunWarning, ...] = ()


def is_small(log: LogFacts) -> bool:
    return min(log.users, log.items) < FEW_IDS or log.cells < FEW_CELLS


def is_thin(spectrum: Spectrum) -> bool:
    """Whether it shows no factors, and would hardly show them if they were there."""
    least = THIN_LINKAGE if spectrum.panel.share == 1 else THIN_SAMPLE
    return not spectrum.k and spectrum.linkage < least


def choose_k(moments: MomentK | None, spectrum: Spectrum | None) -> Choice | None:
    """K̂ also counts factors that are too weak to see, so it stands unless it is discredited."""
    if moments is None:
        return _counted(spectrum) if spectrum else None
    k_hat = Choice(whole_k(moments.k), "estimate", "K is the K̂ that matches the log's moments.")
    if spectrum is None:
        return k_hat
    if _contradicts(spectrum, moments):
        is_far_above = moments.low > spectrum.k + CLIFF_ERROR
        warnings = (_overdispersed(spectrum, moments),) if is_far_above else ()
        return _counted(spectrum)._replace(warnings=warnings)
    # A K̂ that is merely vague still says more than a spectrum that shows nothing.
    if moments.k > MOST_FACTORS or (not moments.is_credible and (spectrum.k or moments.low < 2)):
        return _counted(spectrum)
    if moments.k > 2 * spectrum.k + CLIFF_ERROR:
        return k_hat._replace(warnings=(_unconfirmed(spectrum),))
    return k_hat


def _contradicts(spectrum: Spectrum, moments: MomentK) -> bool:
    # Dropping the values adds directions of its own, so a higher cliff there proves nothing.
    is_outside = spectrum.k < moments.low or (spectrum.k > moments.high and spectrum.of == "values")
    return spectrum.ending == "cliff" and is_outside and abs(spectrum.k - moments.k) > CLIFF_ERROR


def _counted(spectrum: Spectrum) -> Choice:
    panel, is_presence = spectrum.panel, spectrum.of == "presence"
    if is_thin(spectrum):
        if panel.share == 1:
            cause = "This log has too few cells for each user and item to show or train factors."
            return Choice(
                1,
                "spectrum",
                "Few cells share a user or an item.",
                (RunWarning("thin_panel", cause),),
            )
        cause = (
            f"The panel of {panel.users:,} users ({panel.share:.2%}) has too few cells for each "
            "item to show factors. The log may have some: raise any --max-users, or keep its more "
            "popular items with --where."
        )
        return Choice(
            DEFAULT_K, "default", "K is not an estimate.", (RunWarning("thin_panel", cause),)
        )
    if not spectrum.k:
        enough = "popularity is" if is_presence else "biases are"
        found = RunWarning("no_factors", f"The log shows no factors: {enough} enough.")
        return Choice(1, "spectrum", "No factor helps to predict held-out cells.", (found,))
    if spectrum.k > panel.k:
        why = f"A sample of users shows {panel.k} factors, and more users show more."
        return Choice(spectrum.k, "projected", why)
    first = "popularity" if is_presence else "the biases"
    why = f"One factor carries {first}, and the others help to predict held-out cells."
    return Choice(spectrum.k, "spectrum", why)


def _overdispersed(spectrum: Spectrum, moments: MomentK) -> RunWarning:
    return RunWarning(
        "overdispersed",
        f"The factors end sharply at {spectrum.k}, yet K̂ is {moments.k:,.0f}. Counts that are "
        "noisier than Poisson do this, since K̂ takes the noise for factors. So does too low a "
        "--noise-sd, or a scale whose zero is arbitrary.",
    )


def _unconfirmed(spectrum: Spectrum) -> RunWarning:
    return RunWarning(
        "unconfirmed_k",
        f"Held-out cells show {spectrum.k or 'none'} of the factors that K̂ counts. The others are "
        "too weak to see, or are noise beyond what the likelihood allows. Fewer may train as well.",
    )
