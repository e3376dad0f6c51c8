"""Times beside the peers', on all cores and in the same run."""

import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from implicit.cpu.als import AlternatingLeastSquares
from threadpoolctl import threadpool_limits

import streamppm
from benchmarks.paper.scores import table
from benchmarks.ranking import search
from benchmarks.ranking.logs import TOP, factors_of, parts_of, recall, table_of
from benchmarks.scan import measure
from streamppm.options import cores

SWEEPS, RUNS = 15, 3


def search_time(data: Path, names: list[str], peers: str) -> str:
    """Ours is the whole command, from its start. The search's is its trials alone."""
    rows = []
    for name in names:
        parts = parts_of(data, name)
        with tempfile.TemporaryDirectory() as folder:
            pq.write_table(table_of(parts.known), log := Path(folder, "log.parquet"))
            ours = measure.once(measure.streamppm("verify", log, "--task", "rank")).seconds
        theirs = search.search(name, parts)[1]
        rows.append([name, f"{ours:.1f} s", f"{theirs:.0f} s", f"{ours / theirs:.2f}"])
        print(*rows[-1], flush=True)
    return table(["log", "verify", "search", "ratio"], rows)


def _ours(cells, k, advised, sweeps):
    setting = {"alpha": advised.alpha, "regularization": advised.regularization}
    model = streamppm.fit(table_of(cells), "ials", k=k, sweeps=sweeps, spectrum=False, **setting)
    return factors_of(model, cells.shape)


def _implicit(cells, k, advised, sweeps):
    model = AlternatingLeastSquares(
        k, advised.regularization, advised.alpha, iterations=sweeps, random_state=0
    )
    model.fit(cells, show_progress=False)
    return model.user_factors, model.item_factors


def _irspack(cells, k, advised, sweeps):
    """It weighs an absent cell by alpha0 and a click by 1 + alpha0: ours, divided by α − 1."""
    from irspack import IALSRecommender

    absent = 1 / (advised.alpha - 1)
    model = IALSRecommender(
        cells,
        n_components=k,
        alpha0=absent,
        reg=advised.regularization * absent,
        nu=0,
        loss_type="ORIGINAL",
        train_epochs=sweeps,
        n_threads=cores(),
    ).learn()
    return model.get_user_embedding(), model.get_item_embedding()


def sweeps(data: Path, names: list[str], peers: str) -> str:
    """A sweep's time is the gap between a long run and one of a sweep, so setting up drops out."""
    rows, trainers = [], {"ials": _ours, "implicit": _implicit, "irspack": _irspack}
    for name in names:
        parts = parts_of(data, name)
        clicks = parts.known.sign()
        advised = streamppm.estimate(table_of(clicks), task="rank").advice.als
        for k in (64, 256):
            seconds, recalls = {each: [] for each in trainers}, {}
            for _ in range(RUNS):
                for each, train in trainers.items():
                    times = [time.perf_counter()]
                    for length in (1, SWEEPS):
                        factors = train(clicks, k, advised, length)
                        times.append(time.perf_counter())
                    seconds[each].append(np.diff(times, 2)[0] / (SWEEPS - 1))
                    recalls[each] = recalls.get(each) or recall(*factors, parts.known, parts.test)
            cells = (f"{np.median(seconds[each]):.3f} s, {recalls[each]:.4f}" for each in trainers)
            rows.append([name, k, *cells])
    return table(["log", "factors", *trainers], rows)


def lists(data: Path, names: list[str], peers: str) -> str:
    """Every user's top 20 from the same 128 factors. `implicit` is timed with BLAS on one thread,
    as it advises, and on all."""
    rows = []
    for name in names:
        clicks = parts_of(data, name).known.sign()
        for method in ("ials", "poisson"):
            ours = streamppm.fit(table_of(clicks), method, k=128, sweeps=SWEEPS, spectrum=False)
            theirs, seen = AlternatingLeastSquares(128), clicks[ours.user_ids][:, ours.item_ids]
            theirs.user_factors = ours.user_factors.astype(np.float32)
            theirs.item_factors = ours.item_factors.astype(np.float32)
            batch = partial(theirs.recommend, np.arange(seen.shape[0]), seen, TOP)
            runs = [
                [_timed(*each) for each in ((ours.recommend_all, 1), (batch, 1), (batch, cores()))]
                for _ in range(RUNS)
            ]
            seconds = np.median([[taken for taken, _ in run] for run in runs], axis=0)
            (_, found), (_, (positions, _)), _ = runs[0]
            same = np.mean(found["item"].to_numpy() == ours.item_ids[positions.ravel()])
            ratio = f"{seconds[0] / seconds[1:].min():.2f}"
            rows.append([name, method, *(f"{s:.2f} s" for s in seconds), ratio, f"{same:.3%}"])
    theirs = ["implicit", "with BLAS on all cores"]
    return table(["log", "method", "recommend_all", *theirs, "ratio", "same items"], rows)


def _timed(call, blas_threads):
    with threadpool_limits(blas_threads, "blas"):
        start, result = time.perf_counter(), call()
        return time.perf_counter() - start, result
