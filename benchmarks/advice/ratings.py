"""RMSE on ratings at K = 10: untuned `pmf` beside a grid of λ, and `bayesian` beside myfm."""

import time

from benchmarks.advice.common import RATINGS, parse_arguments, print_means, run_peer, splits
from streamppm import fit

GRID = (2, 4, 6, 8, 11, 15, 20, 27, 36, 50, 70, 100, 150)
MYFM = "import myfm\nmodel = myfm.MyFMRegressor(rank=10)"


def measure(data, peers):
    def rmse(method, **options):
        return data.rmse(data.predictions_of(fit(data.table, method, k=10, **options)))

    figures = {"pmf": rmse("pmf")}  # first, so that the timed run finds its kernels loaded
    figures |= {f"pmf, λ = {value}": rmse("pmf", regularization=value) for value in GRID}
    start = time.perf_counter()
    model = fit(data.table, "bayesian", k=10)
    seconds = time.perf_counter() - start
    myfm = run_peer(peers, "myfm", MYFM, data)
    return figures | {
        "bayesian": data.rmse(data.predictions_of(model)),
        "myfm": data.rmse(myfm["predictions"]),
        "bayesian, seconds": seconds,
        "myfm, seconds": myfm["seconds"],
    }


if __name__ == "__main__":
    arguments = parse_arguments(__doc__, RATINGS)
    for name in arguments.logs:
        print_means(name, [measure(data, arguments.peers) for data in splits(arguments.data, name)])
