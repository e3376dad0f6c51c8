"""Lognormal priors on real logs of counts: their twins, their predictions, and known truths."""

import argparse
from pathlib import Path

from benchmarks.tails import predictions, recovery, twins
from benchmarks.tails.logs import LOGS, UNSEEN

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("part", choices=["twins", "fit", "recovery"])
parser.add_argument("data", type=Path, nargs="?", help="the folder that holds the logs")
parser.add_argument("--logs", nargs="+", choices=LOGS | UNSEEN, default=list(LOGS))
parser.add_argument("--peers", help="for hpfrec: a python with benchmarks/advice/requirements.txt")
given = parser.parse_args()
if given.part == "recovery":
    print(recovery.compare())
elif given.part == "twins":
    print(twins.compare(given.data, given.logs))
else:
    print(predictions.compare(given.data, given.logs, given.peers))
