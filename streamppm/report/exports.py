"""The advice as code to paste, for other libraries. Only numbers of ours go into the code."""

import math
from collections.abc import Callable
from dataclasses import replace

from streamppm.errors import InputError, UsageError
from streamppm.estimators.advice import TINY_SHAPE
from streamppm.estimators.estimate import estimate_from
from streamppm.estimators.kinds import lacks_large_counts
from streamppm.estimators.results import Advice, Estimate
from streamppm.predictive.priors import GammaPriors
from streamppm.report.wording import why_no_advice


def export_code(estimate: Estimate, library: str) -> str:
    """Python that builds `model`. Refuses a library that does not suit the log."""
    if library not in _LIBRARIES:
        raise UsageError(f"--export cannot be {library!r}. Choose from {', '.join(_LIBRARIES)}.")
    likelihood, write = _LIBRARIES[library]
    reported, estimate = estimate, _suited_to(likelihood, estimate)
    advice = estimate.advice
    if advice is None:
        raise InputError(f"There is nothing to export. {why_no_advice(estimate)}")
    if advice.likelihood != likelihood:
        suited = [name for name, (each, _) in _LIBRARIES.items() if each == advice.likelihood]
        raise InputError(
            f"{library} models {_DATA[likelihood]}, but this log holds {_DATA[advice.likelihood]}. "
            f"Give --export {' or '.join(suited)}, or --likelihood {likelihood} if the values "
            f"are {_DATA[likelihood]}."
        )
    other = f"# This takes the values for {_DATA[likelihood]}, so K is not that of the report.\n"
    return write(estimate, advice) + other * (estimate is not reported)


def _suited_to(likelihood: str, estimate: Estimate) -> Estimate:
    """Where the values could be taken either way, the choice of a library says which is meant."""
    summary, assumed, advice = estimate.summary, estimate.assumptions, estimate.advice
    is_settled = assumed.task or assumed.likelihood or assumed.noise_sd is not None
    if is_settled or (advice and advice.likelihood == likelihood):
        return estimate
    if lacks_large_counts(summary) != (likelihood == "gaussian"):
        return estimate
    return estimate_from(replace(summary, assumptions=replace(assumed, likelihood=likelihood)))


def _surprise(estimate: Estimate, advice: Advice) -> str:
    cells = estimate.summary.statistics.moments
    sd = math.sqrt(cells.variance)
    factors = advice.k if advice.k_source in ("given", "estimate") else max(advice.k, 100)
    return f"""\
# Heuristic: the advised priors do not carry over to Surprise's gradient descent, so these
# settings are scaled by the ratings' standard deviation ({sd:.4g}) instead.
# Stopped early, gradient descent gains from more factors than the log shows.
from surprise import SVD, Reader

reader = Reader(rating_scale=({float(cells.minimum)!r}, {float(cells.maximum)!r}))
model = SVD(
    n_factors={factors},
    n_epochs=50,
    init_std_dev={0.05 * math.sqrt(sd):.4g},
    reg_pu={0.1 * sd:.4g},
    reg_qi={0.1 * sd:.4g},
    lr_pu={0.01 / sd:.4g},
    lr_qi={0.01 / sd:.4g},
    reg_bu=0.05,
    reg_bi=0.05,
    lr_bu=0.005,
    lr_bi=0.005,
)
"""


def _spark(estimate: Estimate, advice: Advice) -> str:
    log, residual = estimate.log, estimate.models[advice.model].residual_variance
    residual = residual if residual and residual > 0 else log.variance
    statistics = estimate.summary.statistics  # ids that occur, whatever shape was declared
    thinness = sum(
        math.sqrt(side.distinct / log.cells) for side in (statistics.users, statistics.items)
    )
    return f"""\
# Heuristic: Spark shrinks toward zero and scales regParam by each id's number of ratings, so the
# advised priors do not carry over. It needs integer ids, and an active SparkSession.
from pyspark.ml.recommendation import ALS

model = ALS(
    rank={advice.k},
    regParam={0.5 * math.sqrt(residual) * thinness:.4g},
    userCol="user",
    itemCol="item",
    ratingCol="rating",
    coldStartStrategy="drop",
)
"""


def _hpfrec(estimate: Estimate, advice: Advice) -> str:
    assert isinstance(advice.priors, GammaPriors)
    user, item = advice.priors.user, advice.priors.item
    caution = ""
    if min(user.shape, item.shape) < TINY_SHAPE:
        caution = "# Shapes this small often train badly: test them with `streamppm verify`.\n"
    if estimate.summary.statistics.moments.minimum < 0:
        caution += "# Some values are negative: give every logged pair a count of 1 instead.\n"
    return f"""\
# Exact: the advised K and Gamma priors. a_prime and c_prime hold hpfrec's hierarchy at these rates.
{caution}from hpfrec import HPF

model = HPF(
    k={advice.k},
    a={user.shape:#.6g},
    b_prime={user.rate:#.6g},
    a_prime=1e3,
    c={item.shape:#.6g},
    d_prime={item.rate:#.6g},
    c_prime=1e3,
    use_float=False,
)
"""


_DATA = {"gaussian": "ratings", "poisson": "counts"}
_LIBRARIES: dict[str, tuple[str, Callable[[Estimate, Advice], str]]] = {
    "surprise": ("gaussian", _surprise),
    "spark": ("gaussian", _spark),
    "hpfrec": ("poisson", _hpfrec),
}
