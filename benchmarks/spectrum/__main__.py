"""Measures the spectral estimate of K, and prints the tables behind docs/measurements.md."""

import argparse
from pathlib import Path

from benchmarks.spectrum import real, simulated


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.spectrum", description=__doc__)
    parser.add_argument("table", choices=[*simulated.TABLES, *real.TABLES])
    parser.add_argument("--data", type=Path, help="the folder that holds the real logs")
    parser.add_argument("--runs", type=int, default=10, help="seeds for each setting")
    given = parser.parse_args()
    if given.table in simulated.TABLES:
        print(simulated.TABLES[given.table](given.runs))
    elif given.data:
        print(real.TABLES[given.table](given.data, given.runs))
    else:
        parser.error(f"{given.table} needs --data")


if __name__ == "__main__":
    main()
