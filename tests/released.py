"""A spread of commands. Run as a script, it prints what the installed streamppm makes of them."""

import contextlib
import io
import json
import os
import shlex
import shutil
import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

from streamppm.cli.app import main

FIXTURES = Path(__file__).parent / "fixtures"
# Later commands use the states and models of earlier ones.
COMMANDS = """
estimate ratings.csv --json
estimate ratings.csv --json --noise-sd 0.5 --theta 0.8 --shape 100x50
estimate ratings.csv --json -k 4 --likelihood poisson --model original --threads 3
estimate ratings.csv --json --max-users 20 --repeats keep
estimate ratings.csv --json --count --user movieId --item userId
estimate plays.tsv --json
estimate plays.tsv --json --user 2 --item 1 --value 3 --no-header --sep tab --skip-rows 5
estimate plays.tsv --json --likelihood gaussian --encoding latin-1 --decimal-point
estimate genes.mtx --json
estimate sales1.csv sales2.csv --json --repeats sum --temp-dir scratch
estimate sales1.csv sales2.csv --json --repeats mean --decimal-comma --bad-rows skip
estimate 'sales?.csv' --json --repeats last --time date
estimate sales1.csv --json --count --where "country = 'FR'" --quiet
estimate ratings.csv --export surprise
estimate ratings.csv --export spark
estimate plays.tsv --export hpfrec --html page.html
estimate sales1.csv
estimate missing.csv
estimate ratings.csv --theta 2
estimate ratings.csv --shape 3x3
estimate ratings.csv --repeats max
estimate ratings.csv --count --value rating
estimate ratings.csv --max-users 2
estimate ratings.csv --export hpfrec
update shop sales1.csv --json --repeats last --batch-id monday
update shop sales1.csv sales2.csv --json -k 3
update shop sales2.csv --json --repeats sum
update first sales1.csv --json --repeats keep --max-users 30 --sep ';'
update second sales2.csv --json --repeats keep --max-users 30
merge both first second --json --theta 0.9
merge never shop first
estimate both --json
history shop --json
estimate format-1/check --json
estimate format-1/keep-sampled --json
estimate format-1/sum --json
estimate format-1/mean --json
estimate format-1/last --json
update format-1/mean format-1/day3.csv --json
history format-1/last --json
fit ratings.csv --json --sweeps 2
fit ratings.csv --json --sweeps 2 -k 3 --method adaptive --covariance full --zero-mean
fit ratings.csv --json --sweeps 2 -k 2 --method constrained --regularization 3 --offset 1
fit ratings.csv --json --sweeps 6 -k 2 --method bayesian --seed 4 --out model
fit ratings.csv --json --sweeps 2 -k 2 --user-prior 1 0.5 --item-prior 2 0.25 --noise-sd 0.5
fit plays.tsv --json --sweeps 2 -k 3
fit sales1.csv --json --sweeps 2 -k 3 --repeats sum --log1p --min-shape 2 --absent missing
fit genes.mtx --json --sweeps 2 -k 3 --method expomf
fit ratings.csv --method poisson --zero-mean
fit ratings.csv --count --method pmf
verify ratings.csv --json --seed 1
verify plays.tsv --json -k 4
verify sales1.csv sales2.csv --json --count
simulate drawn.csv --prior A -k 3 --shape 30x20 --theta 1 --exposure long-tailed --no-zeros --seed 1
simulate drawn.tsv --likelihood gaussian --noise-sd 2 --shape 30x20 --quiet
simulate drawn.csv
""".strip().splitlines()


def outcome(command):
    """The exit status and what went to stdout, parsed if it is JSON."""
    out = io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True)
    with (
        patch.object(sys, "argv", ["streamppm", *shlex.split(command)]),
        patch("signal.signal"),
        patch("gc.freeze"),
        patch("gc.set_threshold"),
        patch.dict(os.environ),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(io.StringIO()),
    ):
        try:
            main()
        except SystemExit as stop:
            status = stop.code
    text = out.buffer.getvalue().decode()
    return {
        "command": command,
        "status": status,
        "out": json.loads(text) if text[:1] == "{" else text,
    }


def outcomes(folder):
    shutil.copytree(FIXTURES / "released", folder, dirs_exist_ok=True)
    shutil.copytree(FIXTURES / "format-1", Path(folder, "format-1"))
    with contextlib.chdir(folder):
        return list(map(outcome, COMMANDS))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        print(*map(json.dumps, outcomes(folder)), sep="\n")
