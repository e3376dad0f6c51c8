"""From the advice and a user's overrides to the setting of a training run."""

import math
from dataclasses import replace

from streamppm.errors import InputError, UsageError
from streamppm.estimators.advice import DEFAULT_K, SAFE_SHAPE, SHIFTED_MEAN, looks_like_ratings
from streamppm.estimators.estimate import estimate_from
from streamppm.estimators.results import Estimate, Note
from streamppm.predictive.priors import GaussianPriors, Priors
from streamppm.training.overrides import Overrides
from streamppm.training.setting import Prior, Setting

MOST_ADVISED_K = 256

# Exposure MF sees clicks, which the advised priors do not describe. The noise is the most that a
# click can vary; λ was chosen on the count logs of docs/advice.md.
_CLICK_NOISE, _CLICK_REGULARIZATION = 0.25, 4.0


class Advisor:
    """Makes settings for one log, and collects the warnings that they earn."""

    def __init__(self, estimate: Estimate) -> None:
        self._estimate = estimate
        self._cells = estimate.summary.statistics.cells
        self.warnings = list(estimate.warnings)
        self.largest_k = min(MOST_ADVISED_K, estimate.log.users, estimate.log.items)
        advice = estimate.advice
        self.title = "the advice" if advice else "the default"
        self.k = estimate.options.k or (advice.k if advice else DEFAULT_K)
        if self.k > self.largest_k and not estimate.options.k:
            self._warn(
                "k_capped",
                f"K = {self.k:,} is too large for this log or for a default, so K is "
                f"{self.largest_k}. Give -k to overrule that.",
            )
            self.k = self.largest_k

    @property
    def has_ratings(self) -> bool:
        advice, options = self._estimate.advice, self._estimate.options
        if likelihood := advice.likelihood if advice else options.likelihood:
            return likelihood == "gaussian"
        gaussian = options.noise_sd is not None or looks_like_ratings(self._estimate.summary)
        return gaussian and not self._cells.is_constant

    def setting(self, overrides: Overrides, k: int | None = None) -> Setting:
        method = overrides.method or ("pmf" if self.has_ratings else "poisson")
        overrides.check_method(method)
        start = {"poisson": self._for_counts, "expomf": self._for_clicks}
        setting = start.get(method, self._for_ratings)(method, k or self.k, overrides)
        if (noise_sd := self._estimate.options.noise_sd) is not None:
            if method == "poisson" or noise_sd == 0:
                raise UsageError(f"{method} cannot train with --noise-sd {noise_sd:g}. Drop it.")
            setting = replace(setting, noise_variance=noise_sd**2)
        user = Prior(*map(float, overrides.user_prior)) if overrides.user_prior else setting.user
        item = Prior(*map(float, overrides.item_prior)) if overrides.item_prior else setting.item
        if overrides.regularization:
            variance = setting.noise_variance / float(overrides.regularization)
            user, item = Prior(user.mean, variance), Prior(item.mean, variance)
        if floor := overrides.min_shape:
            user, item = (p.with_shape_at_least(float(floor)) for p in (user, item))
        sweeps = overrides.sweeps and int(overrides.sweeps)
        return replace(setting, user=user, item=item, sweeps=sweeps, seed=int(overrides.seed))

    def _for_ratings(self, method: str, k: int, overrides: Overrides) -> Setting:
        cells = self._cells
        if cells.is_constant:
            raise InputError(
                f"Every value is {cells.maximum:g}, so {method} has nothing to learn. "
                "For clicks, give --method poisson or expomf."
            )
        if isinstance(priors := self._priors("gaussian", k, overrides), GaussianPriors):
            spread = math.sqrt(priors.k / k)
            user, item = (Prior(spread * p.mean, p.variance) for p in (priors.user, priors.item))
            noise, offset = priors.noise_variance, priors.offset
        else:  # a sixth of the variance to users and a sixth to items, as is usual for ratings
            shifted = SHIFTED_MEAN * math.sqrt(cells.variance)
            user = item = Prior(math.sqrt(shifted / k), cells.variance / 6 / shifted)
            noise, offset = cells.variance * 2 / 3, shifted - cells.mean
        if overrides.zero_mean:
            user, item, offset = Prior(0.0, user.variance), Prior(0.0, item.variance), -cells.mean
        offset = offset if overrides.offset is None else float(overrides.offset)
        return Setting(method, k, user, item, noise, offset, overrides.covariance or "diagonal")

    def _for_counts(self, method: str, k: int, overrides: Overrides) -> Setting:
        cells = self._cells
        if cells.minimum < 0:
            raise InputError(
                f"The log holds {cells.minimum:g}, but Poisson counts cannot be negative. "
                "Use a Gaussian method such as pmf, or drop those rows with --where."
            )
        self._require_a_positive_value(method)
        if priors := self._priors("poisson", k, overrides):
            user, item = (Prior(p.mean, p.variance) for p in (priors.user, priors.item))
        else:
            user = item = Prior.gamma(math.sqrt(cells.mean / k), SAFE_SHAPE)
        if overrides.log1p:
            mean = math.sqrt(math.log1p(k * user.mean * item.mean) / k)
            user, item = Prior.gamma(mean, user.shape), Prior.gamma(mean, item.shape)
        absent = overrides.absent or ("missing" if cells.zeros else "zero")
        return Setting(method, k, user, item, absent=absent, log1p=bool(overrides.log1p))

    def _for_clicks(self, method: str, k: int, overrides: Overrides) -> Setting:
        self._require_a_positive_value(method)
        prior = Prior(0.0, _CLICK_NOISE / _CLICK_REGULARIZATION)
        return Setting(method, k, prior, prior, _CLICK_NOISE)

    def _require_a_positive_value(self, method: str) -> None:
        if self._cells.maximum <= 0:
            raise InputError(
                f"No value is above 0, so {method} has nothing to learn. "
                "Name another column with --value, or give --count."
            )

    def _priors(self, likelihood: str, k: int, overrides: Overrides) -> Priors | None:
        """Priors matched at K, else those of the advised K: too large a K leaves no noise."""
        advice = self._estimate.advice
        if advice and (advice.likelihood, advice.k) == (likelihood, k):
            return advice.priors
        for matched_k in (k, None):
            options = replace(self._estimate.options, likelihood=likelihood, noise_sd=None)
            if advice := estimate_from(
                self._estimate.summary, replace(options, k=matched_k)
            ).advice:
                break
        if not (advice and advice.k == k) and not (overrides.user_prior and overrides.item_prior):
            instead = f"the variances and noise of K = {advice.k}" if advice else "plain defaults"
            self._warn(
                "default_priors",
                f"No {likelihood.title()} priors match this log at K = {k}, so training starts "
                f"from {instead}.",
            )
        return advice.priors if advice else None

    def _warn(self, code: str, message: str) -> None:
        if all(warning.code != code for warning in self.warnings):
            self.warnings.append(Note(code, message))
