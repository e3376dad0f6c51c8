"""Measures the spectral estimate of K, and prints the tables behind docs/measurements.md."""

import argparse
from pathlib import Path

from benchmarks.spectrum import large, projection, real, simulated

OF_SIMULATED = simulated.TABLES | {"large": large.at_scale}
OF_REAL = real.TABLES | {"projection": projection.projections}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.spectrum", description=__doc__)
    parser.add_argument("table", choices=[*OF_SIMULATED, *OF_REAL])
    parser.add_argument("--data", type=Path, help="the folder that holds the real logs")
    parser.add_argument("--runs", type=int, default=10, help="seeds for each setting")
    given = parser.parse_args()
    if given.table in OF_SIMULATED:
        print(OF_SIMULATED[given.table](given.runs))
    elif given.data:
        print(OF_REAL[given.table](given.data, given.runs))
    else:
        parser.error(f"{given.table} needs --data")


if __name__ == "__main__":
    main()
