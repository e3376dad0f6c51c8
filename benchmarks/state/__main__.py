"""Measures states under a nightly job, and prints the tables of docs/measurements.md."""

import argparse
import tempfile
from pathlib import Path

from benchmarks.state import kills, retrain, updates

CASES = {
    "daily": updates.daily,
    "small": updates.small,
    "retrain": retrain.main,
    "kills": kills.main,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.state", description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"of {', '.join(CASES)}; default: all")
    parser.add_argument("--folder", type=Path, default=Path("bench-data"), help="needs 2 GB")
    arguments = parser.parse_args()
    arguments.folder.mkdir(exist_ok=True)
    for name in arguments.cases or CASES:
        with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
            CASES[name](Path(folder).resolve())
