"""The same per-user and per-item sums in other engines: `python peers.py ENGINE PATH`.

Each prints the cells, users and items, the sum and the sum of squares, and for each side the sum
of its squared sums. Together they check every figure of streamppm's `log` and `zero_filled`.
"""

import json
import os
import sys

THREADS = len(os.sched_getaffinity(0))


def duckdb_sums(path, combine=False):
    import duckdb

    database = duckdb.connect(config={"threads": THREADS, "preserve_insertion_order": False})
    database.execute("SET enable_progress_bar = false")
    source = "read_csv($path)" if path.endswith(".csv") else "read_parquet($path)"
    if combine:
        database.execute("SET memory_limit = '2GB'")
        database.execute("SET temp_directory = $1", [os.path.join(os.path.dirname(path), "duckdb")])
        source = f'(SELECT "user", item, sum(rating) AS rating FROM {source} GROUP BY ALL)'
    totals = "count(*), sum(n), sum(s), sum(q), sum(s * s)"
    sums = "count(*) AS n, sum(rating) AS s, sum(rating * rating) AS q"
    arguments = {"path": os.path.join(path, "*.parquet") if os.path.isdir(path) else path}
    if combine or path.endswith(".csv") or os.path.isdir(path):  # costly to read: read it once
        groups = f'SELECT item, {sums} FROM {source} GROUP BY GROUPING SETS (("user"), (item))'
        query = f"SELECT {totals} FROM ({groups}) GROUP BY item IS NULL ORDER BY item IS NULL DESC"
        return database.execute(query, arguments).fetchall()
    return [
        database.execute(
            f"SELECT {totals} FROM (SELECT {sums} FROM {source} GROUP BY {side})", arguments
        ).fetchone()
        for side in ('"user"', "item")
    ]


def polars_sums(path):
    import polars as pl

    value = pl.col("rating").cast(pl.Float64)
    queries = [
        pl.scan_parquet(path)
        .group_by(side)
        .agg(n=pl.len(), s=value.sum(), q=(value * value).sum())
        .select(pl.len(), pl.col("n", "s", "q").sum(), ss=(pl.col("s") ** 2).sum())
        for side in ("user", "item")
    ]
    return [frame.row(0) for frame in pl.collect_all(queries, engine="streaming")]


def dask_sums(path):
    import dask
    import dask.dataframe as dd

    log = dd.read_parquet(path, split_row_groups=8).astype({"rating": "float64"})
    log = log.assign(square=log["rating"] ** 2)
    sums = {"rating": ["count", "sum"], "square": "sum"}
    tables = dask.compute(*(log.groupby(side, sort=False).agg(sums) for side in ("user", "item")))
    return [(len(t), *t.sum().tolist(), float((t["rating", "sum"] ** 2).sum())) for t in tables]


def decode_alone(path):
    from concurrent.futures import ThreadPoolExecutor

    import pyarrow.parquet as pq

    def decode(thread):
        file = pq.ParquetFile(path, pre_buffer=False)
        groups = range(thread, file.num_row_groups, THREADS)
        return sum(map(len, file.iter_batches(1 << 17, groups, use_threads=False)))

    with ThreadPoolExecutor(THREADS) as pool:
        return sum(pool.map(decode, range(THREADS)))


ENGINES = {
    "duckdb": duckdb_sums,
    "duckdb-combine": lambda path: duckdb_sums(path, combine=True),
    "polars": polars_sums,
    "dask": dask_sums,
    "decode": decode_alone,
}

if __name__ == "__main__":
    print(json.dumps(ENGINES[sys.argv[1]](sys.argv[2])))
