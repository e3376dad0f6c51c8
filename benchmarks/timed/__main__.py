"""Lists for the rows that come next: `fit` beside recent popularity and a search."""

import argparse
from pathlib import Path

from benchmarks.timed import exports, quality, search
from benchmarks.timed.logs import LOGS, UNSEEN

PARTS = {"fit": quality.compare, "best": search.best, "export": exports.compare}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("part", choices=PARTS)
parser.add_argument("data", type=Path, help="the folder that holds the logs")
parser.add_argument("--logs", nargs="+", choices=LOGS | UNSEEN, default=list(LOGS))
parser.add_argument("--peers", help="for Spark: a python with benchmarks/advice/requirements.txt")
arguments = parser.parse_args()
peers = [arguments.peers] if arguments.part == "export" else []
print(PARTS[arguments.part](arguments.data, arguments.logs, *peers))
