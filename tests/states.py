"""What the tests of states share."""

import os
import time
from pathlib import Path

from oracle import random_rows, table_of

import streamppm

ROWS = random_rows(1200, 60, 50)
FIXTURES = Path(__file__).parent / "fixtures"


def batch_run(rows, **options):
    return streamppm.estimate(table_of(rows), **options)


def append(path, text):
    with open(path, "a", newline="") as file:
        file.write(text)


def make_still(path):
    os.utime(path, (time.time() - 61,) * 2)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}
