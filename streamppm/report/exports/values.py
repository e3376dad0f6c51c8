"""Code for libraries that predict ratings or counts."""

import math

from streamppm.estimators.advice import Advice
from streamppm.estimators.likelihoods.poisson import TINY_SHAPE, GammaPriors
from streamppm.estimators.results import Estimate
from streamppm.predictive.popularity import CellsPrior


def exactness(advice: Advice) -> str:
    if advice.trust.plain_priors:
        return "Heuristic: no priors match this log, so these are plain defaults."
    return "Exact: the K, likelihood and priors that were matched to the log."


def surprise(estimate: Estimate, advice: Advice) -> str:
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


def explicit_spark(estimate: Estimate, advice: Advice) -> str:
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


def _shape_for(cells: CellsPrior) -> float:
    """The logarithm of a Gamma variable has a variance of about 1 / (shape − ½)."""
    return 0.5 + 1 / max(cells.log_sd**2, 1e-3)


def hpfrec(estimate: Estimate, advice: Advice) -> str:
    assert isinstance(advice.priors, GammaPriors)
    user, item = advice.priors.user, advice.priors.item
    caution, exposure = "", estimate.evidence.popularity
    if advice.priors.least_shape < TINY_SHAPE:
        caution = "# Shapes this small often train badly: test them with `streamppm verify`.\n"
    if estimate.summary.statistics.moments.minimum < 0:
        caution += "# Some values are negative: give every logged pair a count of 1 instead.\n"
    return f"""\
# {exactness(advice)}
# a_prime and c_prime let each id's rate vary as users' activity and items' popularity do.
{caution}from hpfrec import HPF

model = HPF(
    k={advice.k},
    a={user.shape:#.6g},
    b_prime={user.rate:#.6g},
    a_prime={_shape_for(exposure.activity):.4g},
    c={item.shape:#.6g},
    d_prime={item.rate:#.6g},
    c_prime={_shape_for(exposure.popularity):.4g},
    use_float=False,
)
"""
