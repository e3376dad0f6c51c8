"""Code for libraries that train weighted ALS."""

from streamppm.estimators.als import ALS, SWEEPS, ClickFacts


def implicit(als: ALS, clicks: ClickFacts) -> str:
    about, weighting = "Every value above 0 is one click.", ""
    if clicks.is_weighted:
        about = "A value above 0 weighs 1 + log(1 + value), scaled to a mean of 1."
        weighting = (
            "    clicks.data += np.log1p(values.data)\n    clicks.data /= clicks.data.mean()\n"
        )
    return f"""\
# Exact: the settings mean what they do in `streamppm fit --task rank`.
# With a users x items scipy.sparse matrix of the log's values: model.fit(weights(values))
import numpy as np
from implicit.als import AlternatingLeastSquares
from scipy import sparse


def weights(values):
    \"""{about}\"""
    values = sparse.csr_matrix(values, dtype=np.float32).maximum(0)
    values.eliminate_zeros()
    clicks = values.sign()
{weighting}    return clicks


model = AlternatingLeastSquares(
    factors={als.factors},
    regularization={float(als.regularization)!r},
    alpha={float(als.alpha)!r},
    iterations={SWEEPS},
)
"""


def implicit_spark(als: ALS, clicks: ClickFacts) -> str:
    """Spark weighs a click by 1 + alpha × rating, and multiplies regParam by an id's clicks."""
    rating = "F.lit(1.0)"
    scaling = ""
    if clicks.is_weighted:
        rating = '1 + F.log1p("rating")'
        scaling = """    mean = clicks.agg(F.avg("rating")).first()[0]
    clicks = clicks.withColumn("rating", F.col("rating") / mean)
"""
    alpha, penalty = clicks.for_spark(als)
    return f"""\
# Heuristic: Spark weighs a click by 1 + alpha x rating, and multiplies regParam by each id's number
# of clicks, so these are not the numbers of `implicit`. It needs an active SparkSession.
# With a row for each pair, of integer user and item, and rating: model.fit(weights(ratings))
from pyspark.ml.recommendation import ALS
from pyspark.sql import functions as F


def weights(ratings):
    clicks = ratings.where("rating > 0").withColumn("rating", {rating})
{scaling}    return clicks


model = ALS(
    implicitPrefs=True,
    rank={als.factors},
    regParam={penalty:.4g},
    alpha={alpha:.4g},
    userCol="user",
    itemCol="item",
    ratingCol="rating",
    coldStartStrategy="drop",
)
"""
