"""What the advice offers a trainer to start from."""

from dataclasses import replace
from functools import cached_property

from streamppm.accumulators.summary import Summary
from streamppm.errors import RunWarning
from streamppm.estimators.advice import is_gaussian
from streamppm.estimators.als import ClickFacts
from streamppm.estimators.choice import DEFAULT_K
from streamppm.estimators.estimate import estimate_from
from streamppm.estimators.kinds import lacks_large_counts
from streamppm.options import Assumptions
from streamppm.predictive.priors import Priors

MOST_ADVISED_K = 256
_OF_MOMENTS = {"dominant_ids", "near_pole", "theta_below_density", "no_advice"}


class Advisor:
    """Gives K and priors for one log, and collects the warnings that they earn."""

    def __init__(self, summary: Summary, threads: int | None, asked: Assumptions) -> None:
        """`asked` are the user's assumptions, with those that a method implies."""
        self.moments, self.assumed = summary.statistics.moments, summary.assumptions
        self._whole, self._threads = summary, threads
        self._summary = summary.without_spectrum()  # enough to match priors at any K
        needs_spectrum = not asked.k or (asked.task or asked.likelihood or "rank") == "rank"
        summary = replace(summary if needs_spectrum else self._summary, assumptions=asked)
        self.estimate = estimate = estimate_from(summary, threads)
        self._advice = advice = estimate.advice
        usual = "predict" if lacks_large_counts(summary) else "rank"
        self.task = advice.task if advice else asked.task or usual
        self.has_ratings = is_gaussian(summary, self.task)
        is_observed = advice and (self.assumed.task, advice.model) == ("predict", "observed")
        self.absent_is_missing = bool(self.moments.zeros or is_observed)
        # Whether plain priors matter is for the method to say.
        self.warnings = [each for each in estimate.warnings if each.code != "default_priors"]
        self._is_matched = len(self.warnings) == len(estimate.warnings)
        sides = summary.statistics.users.distinct, len(summary.statistics.items)
        self.ids, self.narrower_side = sum(sides), min(sides)
        self.title = "the advice" if advice else "the default"

    @cached_property
    def k(self) -> int:
        """The user's, or the advised one within a cap."""
        k, log = (
            self.assumed.k or (self._advice.k if self._advice else DEFAULT_K),
            self.estimate.log,
        )
        largest = min(MOST_ADVISED_K, log.users, log.items)
        if k <= largest or self.assumed.k:
            return k
        self.warn(
            "k_capped",
            f"K = {k:,} is too large for this log or for a default, so K is {largest}. Give -k to "
            "overrule that.",
        )
        return largest

    @cached_property
    def even_factors(self) -> int:
        """Those that matched priors describe, being about equally strong: all before a cliff, and
        of a fading spectrum only the one for the biases."""
        spectrum = self.estimate.spectrum
        if not (spectrum and spectrum.of == "values"):
            assumed = Assumptions(task="predict", likelihood="gaussian")
            spectrum = estimate_from(
                replace(self._whole, assumptions=assumed), self._threads
            ).spectrum
        if spectrum is None:
            return DEFAULT_K
        return spectrum.k if spectrum.ending == "cliff" else 1

    @cached_property
    def clicks(self) -> ClickFacts:
        return ClickFacts.of(self.estimate.summary, self.estimate.spectrum)

    def priors(self, likelihood: str, k: int, is_needed: bool) -> Priors | None:
        """Priors matched at K, else those of the advised K: too large a K leaves no noise."""
        advice = self._advice
        if advice and self._is_matched and (advice.likelihood, advice.k) == (likelihood, k):
            return advice.priors
        for matched_k in (k, None):
            assumed = replace(self.assumed, likelihood=likelihood, noise_sd=None, k=matched_k)
            estimate = estimate_from(replace(self._summary, assumptions=assumed))
            is_plain = any(warning.code == "default_priors" for warning in estimate.warnings)
            if advice := None if is_plain else estimate.advice:
                break
        if is_needed and not (advice and advice.k == k):
            instead = f"the variances and noise of K = {advice.k}" if advice else "plain defaults"
            self.warn(
                "default_priors",
                f"No {likelihood.title()} priors match this log at K = {k}, so training starts "
                f"from {instead}.",
            )
        return advice.priors if advice else None

    def warnings_for(self, only_ranks: bool) -> list[RunWarning]:
        return [each for each in self.warnings if not (only_ranks and each.code in _OF_MOMENTS)]

    def warn(self, code: str, message: str) -> None:
        if all(warning.code != code for warning in self.warnings):
            self.warnings.append(RunWarning(code, message))
