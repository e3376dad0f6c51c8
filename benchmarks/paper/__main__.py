"""Reproduces the paper's experiments and goes beyond them: python -m benchmarks.paper."""

import argparse
import json
import os
import sys
import time
from pathlib import Path

import polars as pl

from benchmarks.paper.experiments import EXPERIMENTS
from benchmarks.paper.report import report
from benchmarks.paper.runs import run_all


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.paper", description=__doc__)
    parser.add_argument("movielens", nargs="*", type=Path, help="rating files for Tables 4 and 5")
    parser.add_argument(
        "--out", type=Path, default=Path("build/paper"), help="for runs and figures"
    )
    parser.add_argument(
        "--quick", action="store_true", help="a few small logs: tests the code only"
    )
    parser.add_argument("--redraw", action="store_true", help="use the runs saved in --out")
    parser.add_argument("--processes", type=int, help="default: one a core, or one with --quick")
    given = parser.parse_args(arguments)
    needed = [*given.movielens, *[given.out / "seconds.json"] * given.redraw]
    if missing := [path for path in needed if not path.is_file()]:
        parser.error(f"{missing[0]} is not a file")

    if not given.redraw:
        simulate(given.out, given.quick, given.processes or (1 if given.quick else os.cpu_count()))

    runs = {name: pl.read_parquet(given.out / f"{name}.parquet") for name in EXPERIMENTS}
    print(report(runs, given.movielens, given.out))
    seconds = json.loads((given.out / "seconds.json").read_text())
    print(f"\nThe simulations took {seconds['wall']:.0f} s, and {seconds['cpu']:.0f} s of CPU.")


def simulate(out: Path, quick: bool, processes: int) -> None:
    out.mkdir(parents=True, exist_ok=True)
    wall, cpu = time.perf_counter(), cpu_seconds()
    for name, experiment in EXPERIMENTS.items():
        cases = list(experiment(quick))
        print(f"{time.perf_counter() - wall:4.0f} s  {name}: {len(cases):,} logs", file=sys.stderr)
        run_all(cases, processes).write_parquet(out / f"{name}.parquet")
    seconds = {"wall": time.perf_counter() - wall, "cpu": cpu_seconds() - cpu}
    (out / "seconds.json").write_text(json.dumps(seconds))


def cpu_seconds() -> float:
    times = os.times()
    return times.user + times.system + times.children_user + times.children_system


if __name__ == "__main__":
    main()
