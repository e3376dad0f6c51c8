"""Lists for the rows that come next: `fit` beside recent popularity and a search."""

import argparse
from pathlib import Path

from benchmarks.timed import quality, search
from benchmarks.timed.logs import LOGS

PARTS = {"fit": quality.compare, "best": search.best}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("part", choices=PARTS)
parser.add_argument("data", type=Path, help="the folder that holds the logs")
parser.add_argument("--logs", nargs="+", choices=LOGS, default=list(LOGS))
arguments = parser.parse_args()
print(PARTS[arguments.part](arguments.data, arguments.logs))
