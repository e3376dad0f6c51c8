"""Ratings and other measurements: Gaussian values, from Gaussian factors."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from streamppm.accumulators.moments import Moments
from streamppm.estimators.choice import DEFAULT_K, Choice, MomentK
from streamppm.estimators.evidence import Evidence
from streamppm.estimators.likelihoods.base import Likelihood, Match
from streamppm.estimators.matching import fault_of_priors, raw_k
from streamppm.estimators.spectrum.measure import Spectrum
from streamppm.phrases import number
from streamppm.predictive.forward import Components
from streamppm.predictive.priors import GaussianPrior, Priors
from streamppm_native.arrays import Floats

SHIFTED_MEAN = 4  # standard deviations: λ depends on where the scale's zero lies
FEWEST_TO_TRAIN, MOST_TO_TRAIN = 32, 64


@dataclass(frozen=True)
class GaussianPriors(Priors):
    user: GaussianPrior
    item: GaussianPrior
    noise_variance: float
    offset: float  # add it to every value before training
    family: str = "gaussian"
    is_symmetric = True

    @classmethod
    def with_moments(
        cls, k: int, user: Sequence[float], item: Sequence[float], noise: float, offset: float = 0.0
    ) -> Self:
        """Each side is a mean and a variance."""
        users, items = (GaussianPrior(mean, var, noise / var) for mean, var in (user, item))
        return cls(k, users, items, noise, offset)

    @property
    def noise(self) -> float:
        return self.noise_variance

    def moments(self) -> Components:
        shifted = super().moments()
        return replace(shifted, mean=shifted.mean - self.offset)

    def draw(self, products: Floats, random: np.random.Generator) -> Floats:
        return random.normal(products - self.offset, math.sqrt(self.noise_variance))

    def describe(self) -> str:
        shift = f", after adding {number(self.offset, 4)} to each value" if self.offset else ""
        return f"Gaussian of variance {number(self.noise_variance)}{shift}"

    def code(self, product: str) -> tuple[list[str], str, str]:
        offset = f"offset = {float(self.offset)!r}  # the product describes value + offset"
        noise_sd = math.sqrt(self.noise_variance)
        return [offset, f"mean = {product} - offset"], "Normal", f"mean, {noise_sd:.6g}"


class Gaussian(Likelihood):
    name, library = "gaussian", "surprise"
    kinds = "ratings", "weights", "amounts"
    metrics = ("rmse",)

    def fault_of(self, values: Moments) -> str | None:
        return f"every value is {values.maximum:g}" if values.is_constant else None

    def matched(self, relevance: Components, k: int, offset: float = 0.0) -> GaussianPriors | None:
        """For values raised by `offset`. None if so many factors leave no noise."""
        shifted = relevance.mean + offset
        mean = math.sqrt(shifted / k)
        user, item = relevance.user_variance / shifted, relevance.item_variance / shifted
        if (noise := relevance.residual_variance - k * user * item) <= 0:
            return None
        return GaussianPriors.with_moments(k, (mean, user), (mean, item), noise, offset)

    def plain(self, mean: float, variance: float, k: int) -> GaussianPriors:
        """A sixth of the variance goes to users and a sixth to items, as is usual for ratings."""
        shifted = SHIFTED_MEAN * math.sqrt(variance)
        prior = (math.sqrt(shifted / k), variance / 6 / shifted)
        return GaussianPriors.with_moments(k, prior, prior, variance * 2 / 3, shifted - mean)

    def k_hat(self, evidence: Evidence) -> tuple[str, MomentK | None]:
        """Unless the noise is known, every K up to some bound has priors that match."""
        model = evidence.models[name := _model_of(evidence)]
        knows_noise = evidence.summary.assumptions.noise_sd is not None and model.priors
        return name, MomentK.of(model, evidence.log, True) if knows_noise else None

    def default_k(self, evidence: Evidence) -> int | None:
        return min(DEFAULT_K, _most_factors(evidence) or 0) or None

    def priors_at(self, evidence: Evidence, k: int, is_k_hat: bool = False) -> Match | None:
        name, assumed = _model_of(evidence), evidence.summary.assumptions
        if is_k_hat and (priors := evidence.models[name].priors):
            # This K̂ takes the scale's zero as it is, so the priors that go with it do too.
            hangs = "It hangs on the given noise, and on the scale's zero."
            return Match(priors, name, evidence.exposed(name), hangs)
        if not (shifted := _shifted(evidence)):
            return None
        relevance, cells = evidence.components[name], evidence.summary.statistics.moments
        priors, remark = self.matched(relevance, k, shifted.mean - relevance.mean), ""
        is_named = assumed.likelihood or assumed.noise_sd is not None
        is_whole = not cells.fractional and cells.minimum >= 0
        if not is_named and is_whole and relevance.residual_variance > relevance.mean:
            remark = "If these are counts, give --likelihood poisson."
        return Match(priors, name, evidence.exposed(name), remark) if priors else None

    def objection(self, evidence: Evidence) -> str | None:
        k, most = evidence.summary.assumptions.k, _most_factors(evidence)
        if not k or most is None or k <= most:
            return None
        fix = f"Give -k {most} or less" if most else "The log is too small or flat for factors"
        return f"K = {k} would leave no noise under `{_model_of(evidence)}`. {fix}"

    def k_to_train(self, choice: Choice, spectrum: Spectrum | None) -> int:
        """Past a count that fades lie factors too weak to count, which a posterior mean can use.
        Past 64 they gain little for a cost that grows as K²."""
        is_counted = choice.source in ("spectrum", "projected")
        if is_counted and spectrum and spectrum.k and spectrum.ending != "cliff":
            return min(max(spectrum.k, FEWEST_TO_TRAIN), MOST_TO_TRAIN)
        return choice.k


def _model_of(evidence: Evidence) -> str:
    return evidence.summary.assumptions.model or "observed"


def _shifted(evidence: Evidence) -> Components | None:
    """The relevance of raised values, unless no priors could match it."""
    if not (relevance := evidence.components.get(_model_of(evidence))):
        return None
    shifted = replace(relevance, mean=SHIFTED_MEAN * math.sqrt(abs(relevance.variance)))
    return None if fault_of_priors(shifted) else shifted


def _most_factors(evidence: Evidence) -> int | None:
    """That leave any noise."""
    shifted = _shifted(evidence)
    return max(math.ceil(raw_k(shifted, noise_sd=0)) - 1, 0) if shifted else None


GAUSSIAN = Gaussian()
