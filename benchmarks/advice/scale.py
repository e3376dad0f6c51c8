"""Seconds a sweep, and peak memory, of `pmf` at K = 30 on a large log.

The peak is that of the whole process, from reading on, and counts the mapped cells.
"""

import argparse
import resource
import time
from contextlib import contextmanager
from itertools import pairwise
from unittest.mock import patch

from streamppm import fit

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("log", help="such as the netflix.parquet of benchmarks.scan")
    parser.add_argument("--sweeps", type=int, default=3)
    arguments = parser.parse_args()
    times = [time.perf_counter()]

    @contextmanager
    def stopwatch(label):
        times.append(time.perf_counter())
        yield lambda share: times.append(time.perf_counter())

    # The progress bar hears of each sweep, so a stopwatch in its place times them.
    with patch("streamppm.training.fitting.progress", stopwatch):
        model = fit(arguments.log, "pmf", k=30, sweeps=arguments.sweeps)
    reading, *sweeps = (end - start for start, end in pairwise(times))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    print(model, model.to_dict()["log"])
    print(f"reading and layout {reading:.1f} s; peak {peak:.2f} GB")
    print("sweeps", ", ".join(f"{seconds:.1f} s" for seconds in sweeps))
