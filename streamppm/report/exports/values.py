"""Code for libraries that predict ratings or counts."""

import math
from collections.abc import Iterator

from streamppm.estimators.advice import Advice
from streamppm.estimators.likelihoods.poisson import TINY_SHAPE, GammaPriors
from streamppm.estimators.results import Estimate
from streamppm.phrases import number
from streamppm.predictive.popularity import CellsPrior
from streamppm.report.exports import spark
from streamppm.report.exports.claims import ADDS_REPEATS, Pick, of_priors
from streamppm.report.exports.preparation import separate_repeats
from streamppm.report.exports.snippet import Snippet


def surprise(estimate: Estimate, advice: Advice, pick: Pick | None) -> Snippet:
    cells = estimate.summary.statistics.moments
    sd = math.sqrt(cells.variance)
    factors = advice.k if advice.k_source in ("given", "estimate") else max(advice.k, 100)
    departure = (
        "The advised priors do not carry over to Surprise's gradient descent, so these settings "
        f"are scaled by the ratings' standard deviation ({sd:.4g}) instead. Stopped early, "
        "gradient descent gains from more factors than held-out cells confirm."
    )
    code = f"""\
from surprise import SVD, Dataset, Reader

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
    return Snippet(
        [departure, *_of_logged_cells(advice)],
        "With the matrix as a pandas DataFrame `ratings` of user, item and rating, in that order, "
        "train it with",
        ["model.fit(Dataset.load_from_df(ratings, reader).build_full_trainset())"],
        code,
    )


def explicit_spark(estimate: Estimate, advice: Advice, pick: Pick | None) -> Snippet:
    log, residual = estimate.log, estimate.models[advice.model].residual_variance
    residual = residual if residual and residual > 0 else log.variance
    statistics = estimate.summary.statistics  # ids that occur, whatever shape was declared
    thinness = sum(
        math.sqrt(side.distinct / log.cells) for side in (statistics.users, statistics.items)
    )
    departure = (
        "Spark shrinks toward zero and scales regParam by each id's number of ratings, so the "
        "advised priors do not carry over."
    )
    model = spark.model(rank=advice.k, regParam=f"{0.5 * math.sqrt(residual) * thinness:.4g}")
    return Snippet(
        [departure, *_of_logged_cells(advice)],
        spark.USAGE,
        ["fitted = model.fit(ratings)"],
        f"from pyspark.ml.recommendation import ALS\n\n{model}",
    )


def _of_logged_cells(advice: Advice) -> Iterator[str]:
    if advice.exposed == 1:
        yield "The advice takes absent pairs for zeros, but this library leaves them out."


def _shape_for(cells: CellsPrior) -> float:
    """The logarithm of a Gamma variable has a variance of about 1 / (shape − ½)."""
    return 0.5 + 1 / max(cells.log_sd**2, 1e-3)


def hpfrec(estimate: Estimate, advice: Advice, pick: Pick | None) -> Snippet:
    assert isinstance(advice.priors, GammaPriors)
    user, item = advice.priors.user, advice.priors.item
    exposure, cells = estimate.evidence.popularity, estimate.summary.statistics.moments
    departures = [
        *of_priors(estimate, pick),
        *_of_absent_pairs(estimate, advice, pick),
        *([ADDS_REPEATS] if separate_repeats(estimate.summary) else []),
        "a_prime and c_prime let each id's rate vary as users' activity and items' popularity do, "
        "where the advised rates are fixed.",
    ]
    if advice.priors.least_shape < TINY_SHAPE:
        departures.append("Shapes this small often train badly: test them with `streamppm verify`.")
    change = ""
    if cells.minimum < 0:
        change = "Some values are negative, so give every logged pair a count of 1 instead. "
    elif pick and pick.variant.get("log1p"):
        change = "Replace each count by log(1 + count), on which the pick was trained. "
    code = f"""\
from hpfrec import HPF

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
    usage = (
        f"{change}With the matrix as a pandas DataFrame `counts` of UserId, ItemId and Count, "
        "train it with"
    )
    return Snippet(departures, usage, ["model.fit(counts)"], code)


def _of_absent_pairs(estimate: Estimate, advice: Advice, pick: Pick | None) -> Iterator[str]:
    """hpfrec cannot leave a pair out, whatever its priors."""
    log, are_zeros = estimate.log, pick.variant["absent"] == "zero" if pick else advice.exposed == 1
    if are_zeros or log.density >= 1:
        return
    model = "pick left them out" if pick else "advised priors are for the exposed cells alone"
    yield (
        f"hpfrec takes absent pairs for zeros, but the {model}. So use it to rank: it predicts too "
        f"little for logged counts, since only {number(100 * log.density, 2)}% of the pairs are "
        "logged. To predict, use --export pymc or `streamppm fit`, with --task predict."
    )
