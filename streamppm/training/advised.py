"""What the advice offers a trainer to start from."""

from dataclasses import replace

from streamppm.estimators.advice import DEFAULT_K, looks_like_ratings
from streamppm.estimators.estimate import estimate_from
from streamppm.estimators.results import Estimate, Note
from streamppm.predictive.priors import Priors

MOST_ADVISED_K = 256
LADDER = (1, 0.25, 0.5, 2, 4)  # the multiples of K that are worth a trial, the advice first


class Advisor:
    """Gives K and priors for one log, and collects the warnings that they earn."""

    def __init__(self, estimate: Estimate) -> None:
        self._summary, self._advice = estimate.summary, estimate.advice
        self.moments, self.assumed = estimate.summary.statistics.moments, estimate.assumptions
        self.warnings = list(estimate.warnings)
        self.largest_k = min(MOST_ADVISED_K, estimate.log.users, estimate.log.items)
        self.title = "the advice" if self._advice else "the default"
        self.k = self.assumed.k or (self._advice.k if self._advice else DEFAULT_K)
        if self.k > self.largest_k and not self.assumed.k:
            self.warn(
                "k_capped",
                f"K = {self.k:,} is too large for this log or for a default, so K is "
                f"{self.largest_k}. Give -k to overrule that.",
            )
            self.k = self.largest_k

    @property
    def has_ratings(self) -> bool:
        if likelihood := self._advice.likelihood if self._advice else self.assumed.likelihood:
            return likelihood == "gaussian"
        gaussian = self.assumed.noise_sd is not None or looks_like_ratings(self._summary)
        return gaussian and not self.moments.is_constant

    def ladder(self, *steps: float) -> list[int]:
        """These multiples of K, within its cap."""
        return [min(max(1, round(step * self.k)), max(self.k, self.largest_k)) for step in steps]

    def priors(self, likelihood: str, k: int, is_needed: bool) -> Priors | None:
        """Priors matched at K, else those of the advised K: too large a K leaves no noise."""
        advice = self._advice
        if advice and (advice.likelihood, advice.k) == (likelihood, k):
            return advice.priors
        for matched_k in (k, None):
            assumed = replace(self.assumed, likelihood=likelihood, noise_sd=None, k=matched_k)
            if advice := estimate_from(replace(self._summary, assumptions=assumed)).advice:
                break
        if is_needed and not (advice and advice.k == k):
            instead = f"the variances and noise of K = {advice.k}" if advice else "plain defaults"
            self.warn(
                "default_priors",
                f"No {likelihood.title()} priors match this log at K = {k}, so training starts "
                f"from {instead}.",
            )
        return advice.priors if advice else None

    def warn(self, code: str, message: str) -> None:
        if all(warning.code != code for warning in self.warnings):
            self.warnings.append(Note(code, message))
