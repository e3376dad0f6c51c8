"""Milliseconds a sweep of `poisson` and of hpfrec, both at K = 30 on all cores.

Each time is the gap between a run of 110 sweeps and one of 10, so that setting up drops out.
"""

import time

from benchmarks.advice.common import COUNTS, parse_arguments, print_means, run_peer, splits
from streamppm import fit


def measure(data, peers):
    def ours(sweeps):
        start = time.perf_counter()
        fit(data.table, "poisson", k=30, min_shape=0.3, sweeps=sweeps)
        return time.perf_counter() - start

    def theirs(sweeps):
        setup = f"from hpfrec import HPF\nmodel = HPF(maxiter={sweeps})"
        return float(run_peer(peers, "hpfrec", setup, data)["seconds"])

    ours(1)  # loads the compiled kernels
    return {
        name: 10 * (run(110) - run(10)) for name, run in (("poisson", ours), ("hpfrec", theirs))
    }


if __name__ == "__main__":
    arguments = parse_arguments(__doc__, COUNTS)
    for name in arguments.logs:
        print_means(name, [measure(data, arguments.peers) for data in splits(arguments.data, name)])
