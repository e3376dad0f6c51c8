"""Gibbs sampling of ratings, from Salakhutdinov and Mnih, "Bayesian Probabilistic Matrix
Factorization using Markov Chain Monte Carlo"."""

from dataclasses import dataclass, replace

from streamppm.estimators.results import Estimate
from streamppm.training.trainers.base import Setting
from streamppm.training.trainers.gaussian import RatingOptions
from streamppm.training.trainers.gibbs import GibbsTrainer, even_factors


@dataclass(frozen=True, kw_only=True)
class BayesianOptions(RatingOptions):
    def setting(self, estimate: Estimate, k: int) -> Setting:
        setting = super().setting(estimate, k)
        if not setting.is_advised:
            return setting
        # Of a fading spectrum, the matched priors still describe the one factor for the biases.
        even = max(even_factors(estimate.evidence.spectrum("values")), 1)
        return replace(setting, even_factors=even)


class BayesianPMF(GibbsTrainer):
    name, description = "bayesian", "Gibbs sampling"
    options, is_default = BayesianOptions, True
