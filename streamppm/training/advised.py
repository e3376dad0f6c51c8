"""What the advice offers a trainer to start from."""

from dataclasses import replace

from streamppm.accumulators.summary import Summary
from streamppm.estimators.advice import is_gaussian
from streamppm.estimators.choice import DEFAULT_K
from streamppm.estimators.estimate import estimate_from
from streamppm.estimators.kinds import kind_of, lacks_large_counts
from streamppm.estimators.results import Note
from streamppm.options import Assumptions
from streamppm.predictive.priors import Priors

MOST_ADVISED_K = 256
MOST_PAST_COUNT = 64  # factors that the spectrum does not show are tried only while they are cheap
LADDER = (1, 0.25, 0.5, 2, 4)  # the multiples of K that are worth a trial, the advice first


class Advisor:
    """Gives K and priors for one log, and collects the warnings that they earn."""

    def __init__(self, summary: Summary, threads: int | None, for_ratings: bool | None) -> None:
        """`for_ratings` is that of the method, if one was chosen."""
        self.moments, self.assumed = summary.statistics.moments, summary.assumptions
        self._summary = summary.without_spectrum()  # enough to match priors at any K
        asked = _asked_of(summary, for_ratings)
        estimate = estimate_from(
            replace(self._summary if asked.k else summary, assumptions=asked), threads
        )
        self._advice = estimate.advice
        self.has_ratings = is_gaussian(replace(summary, assumptions=asked), asked.task)
        # Whether plain priors matter is for the method to say.
        self.warnings = [each for each in estimate.warnings if each.code != "default_priors"]
        self._is_matched = len(self.warnings) == len(estimate.warnings)
        by_default = for_ratings is None and asked != self.assumed
        if (
            by_default
            and self.has_ratings
            and self.assumed.noise_sd is None
            and kind_of(summary) != "ratings"
        ):
            self.warn(
                "taken_for_ratings",
                f"Without --task, these {kind_of(summary)} are predicted as ratings are, with a K "
                "to suit. To rank items by them, give --task rank.",
            )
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

    def ladder(self, *steps: float) -> list[int]:
        """These multiples of K, within its cap."""
        is_counted = self._advice and self._advice.k_source in ("spectrum", "projected")
        cap = min(self.largest_k, MOST_PAST_COUNT) if is_counted else self.largest_k
        return [min(max(1, round(step * self.k)), max(self.k, cap)) for step in steps]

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

    def warn(self, code: str, message: str) -> None:
        if all(warning.code != code for warning in self.warnings):
            self.warnings.append(Note(code, message))


def _asked_of(summary: Summary, for_ratings: bool | None) -> Assumptions:
    """Without a task, the likelihood is the method's, or else that of the log's default method."""
    assumed = summary.assumptions
    if assumed.task or assumed.likelihood or summary.statistics.moments.is_constant:
        return assumed
    for_ratings = lacks_large_counts(summary) if for_ratings is None else for_ratings
    likelihood = "gaussian" if for_ratings or assumed.noise_sd is not None else "poisson"
    return replace(assumed, likelihood=likelihood)
