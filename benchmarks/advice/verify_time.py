"""Whole-process seconds of `streamppm verify` on each real log, with its verdict."""

import json
import subprocess
import sys
import time

from benchmarks.advice.common import COUNTS, RATINGS, parse_arguments
from streamppm_connectors.options import written

LOGS = (
    RATINGS
    | COUNTS
    | {
        "MovieLens 1M excerpt": ("ml-1m-excerpt/ratings.dat", {}),
        "Amazon excerpt": ("amazon-excerpt", {}),
        "Book-Crossing excerpt": ("book-crossing-excerpt", {}),
        "Netflix sample": ("netflix-format", {}),
    }
)

if __name__ == "__main__":
    arguments = parse_arguments(__doc__, LOGS, peers=False)
    print("| log | seconds | verdict | pick |\n| --- | --- | --- | --- |")
    for name in arguments.logs:
        path, options = LOGS[name]
        flags = [word for option in options.items() for word in written(*option)]
        command = [sys.executable, "-m", "streamppm", "verify", arguments.data / path, "--json"]
        start = time.perf_counter()
        output = subprocess.run([*command, *flags, "--quiet"], stdout=subprocess.PIPE, check=True)
        seconds, verdict = time.perf_counter() - start, json.loads(output.stdout)["verdict"]
        print(f"| {name} | {seconds:.1f} | {verdict['code']} | {verdict['pick']} |", flush=True)
