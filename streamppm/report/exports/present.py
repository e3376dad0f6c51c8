"""Code that adjusts another library's ALS to the present, and checks by how much.

It is a short form of what `fit` does: one rehearsal, and no weight for each user's latest items.
"""

from streamppm.estimators.trend import PSEUDO_CLICKS, YEAR

_CHOOSING = f'''

def last_believed(days):
    """Of ascending days. Those beyond a long gap are taken for mistakes."""
    late = days[len(days) * 4 // 5 :]
    leaps = np.diff(late) > np.maximum((late[:-1] - days[len(days) // 5]) / 2, {YEAR})
    return float(late[leaps.argmax() if leaps.any() else -1])

def adjusted(items, counts, half_life, strength, popularity):
    """Items' factors for now, with one more column, for which every user has a 1.

    `counts` has a column for each of HALF_LIVES: an item's pairs, faded by their age.
    """
    ever = counts[:, -1] / counts[:, -1].sum()
    now = counts[:, half_life] + {PSEUDO_CLICKS} * np.count_nonzero(ever) * ever
    scales = (now / now.sum() / ever.clip(1e-30)) ** strength
    popular = popularity * now / np.linalg.norm(now)
    return np.column_stack([items * scales[:, None], popular]).astype(np.float32)


def best_adjustment(users, items, counts, seen, chosen):
    """For some users, and sparse masks of the items that they had and of those they chose next."""
    chosen, top = (chosen > seen).toarray(), min(20, len(items) - 1)
    users = np.column_stack([users, np.ones(len(users), np.float32)])

    def recall(adjustment):
        scores = users @ adjusted(items, counts, *adjustment).T
        scores[seen.nonzero()] = -np.inf
        hits = np.take_along_axis(chosen, np.argpartition(-scores, top)[:, :top], 1).sum(1)
        # Too much strength loses more than too little, so it must earn its place.
        return np.sum(hits / chosen.sum(1).clip(1, top)) * (1 - 0.05 * adjustment[1])

    grid = product(range(len(HALF_LIVES) - 1), (0, 0.25, 0.5, 0.75, 1), (0, 0.25, 1, 4))
    return max(grid, key=recall)
'''

_IMPLICIT = '''

def fit_for_now(user, item, value, day, factors=model.factors):
    """Takes arrays with an entry for each row of the log. `day` is its time, in days.

    Trains `model` twice: first without the latest tenth of the rows, to check the adjustment.
    """
    is_click = np.asarray(value) > 0
    user, item, value, day = (np.asarray(each)[is_click] for each in (user, item, value, day))
    day = np.where(day <= last_believed(np.sort(day[np.isfinite(day)])), day, np.nanmin(day))
    shape, model.factors = (user.max() + 1, item.max() + 1), factors

    def trained(rows):
        values = sparse.csr_matrix((value[rows], (user[rows], item[rows])), shape, np.float32)
        model.user_factors = model.item_factors = None
        model.fit(weights(values))
        rows = np.flatnonzero(rows)[np.argsort(day[rows])]
        firsts = rows[np.unique(np.ravel_multi_index((user[rows], item[rows]), shape), True)[1]]
        ages = (np.quantile(day[rows], 0.999) - day[firsts]).clip(0)
        counts = [np.bincount(item[firsts], 0.5 ** (ages / h), shape[1]) for h in HALF_LIVES]
        return values > 0, np.column_stack(counts)

    is_early = day <= np.quantile(day, 0.9)
    seen, counts = trained(is_early)
    later = sparse.csr_matrix((~is_early, (user, item)), shape) > 0
    some = np.intersect1d(user[is_early], user[~is_early])
    some = some[:: len(some) // min(1000, 10**8 // shape[1] + 1) + 1]
    sides = model.user_factors[some], model.item_factors
    best = best_adjustment(*sides, counts, seen[some], later[some])
    _, counts = trained(np.full(len(day), True))
    model.item_factors = adjusted(model.item_factors, counts, *best)
    model.user_factors = np.column_stack([model.user_factors, np.ones(shape[0], np.float32)])
    model.factors += 1
    return model
'''

_SPARK = '''

def fit_for_now(rows, folder):
    """Takes the log's rows: integer user and item, rating, and day, which is the time in days.

    Trains twice: first without the latest tenth of the rows, to check the adjustment. The items'
    factors pass through the driver. Returns an ALSModel, which is saved in a new folder.
    """
    days = np.array(rows.approxQuantile("day", np.linspace(0, 1, 2001).tolist(), 1e-4))
    is_believed = F.col("day") <= last_believed(days) + 365
    rows = rows.where("rating > 0")
    rows = rows.withColumn("day", F.when(is_believed, F.col("day")).otherwise(float(days[0])))

    def trained(rows):
        pairs = rows.groupBy("user", "item")
        pairs = pairs.agg(F.sum("rating").alias("rating"), F.min("day").alias("day"))
        fitted = model.fit(weights(pairs))
        ages = F.greatest(rows.approxQuantile("day", [0.999], 1e-4)[0] - F.col("day"), F.lit(0))
        counts = F.array(*(F.sum(F.pow(0.5, ages / h)) for h in HALF_LIVES))
        items = pairs.groupBy(F.col("item").alias("id")).agg(counts).join(fitted.itemFactors, "id")
        return fitted.userFactors, *map(np.array, zip(*items.orderBy("id").collect()))

    [cut] = rows.approxQuantile("day", [0.9], 1e-4)
    users, ids, counts, items = trained(rows.where(is_early := F.col("day") <= cut))
    lists = (F.collect_set(F.when(each, F.col("item"))) for each in (is_early, ~is_early))
    some = rows.groupBy(F.col("user").alias("id")).agg(*lists, F.max("day").alias("last"))
    some = some.where(F.col("last") > cut).join(users, "id").orderBy(F.hash("id"))
    best = 0, 0, 0
    if some := some.limit(min(1000, 10**8 // len(ids) + 1)).collect():
        seen, later = (sparse.csr_matrix([np.isin(ids, x[n]) for x in some]) for n in (1, 2))
        best = best_adjustment(np.array([x.features for x in some]), items, counts, seen, later)
    users, ids, counts, items = trained(rows)
    items = zip(ids.tolist(), adjusted(items, counts, *best).tolist())
    items = rows.sparkSession.createDataFrame(items, users.schema)
    users = users.withColumn("features", F.concat("features", F.array(F.lit(1).cast("float"))))
    # A model cannot be made from factors, so one of the right rank is saved and given ours.
    model.fit(rows.limit(1), {model.rank: model.getRank() + 1, model.maxIter: 1}).save(folder)
    users.write.parquet(f"{folder}/userFactors", mode="overwrite")
    items.write.parquet(f"{folder}/itemFactors", mode="overwrite")
    return ALSModel.load(folder)
'''


def for_implicit(half_lives: tuple[float, ...]) -> str:
    return _heading("fit_for_now(user, item, value, day)", "", half_lives) + _CHOOSING + _IMPLICIT


def for_spark(half_lives: tuple[float, ...]) -> str:
    imports = (
        "\nimport numpy as np\nfrom pyspark.ml.recommendation import ALSModel\n"
        "from scipy import sparse\n"
    )
    return _heading("fit_for_now(rows, folder)", imports, half_lives) + _CHOOSING + _SPARK


def _heading(call: str, imports: str, half_lives: tuple[float, ...]) -> str:
    return f"""
# Items' exposure moves with time in this log. For lists that hold for the rows to come, do not fit
# `model` yourself, but call {call}. This part is a heuristic.
from itertools import product
{imports}
HALF_LIVES = [{", ".join(f"{days:.4g}" for days in half_lives)}, np.inf]  # in days
"""
