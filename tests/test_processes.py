"""Forks, signals and limits on threads."""

import os
import signal
import subprocess
import sys
import time
from functools import partial

import pytest
from oracle import PROGRAM, long, random_rows, table_of, text_of

from streamppm.options import cores

ROWS = random_rows()
on_posix = pytest.mark.skipif(os.name != "posix", reason="needs fork and SIGHUP")
FORKING = """
import os, signal, sys, streamppm
uses = [compile(use, "use", "eval") for use in sys.argv[1:]]
for use in uses:
    eval(use)
if not os.fork():
    signal.alarm(60)
    for use in uses:
        try:
            print(type(eval(use)).__name__, flush=True)
        except streamppm.StreamPPMError as error:
            print(error, flush=True)
    os._exit(0)
os.wait()
"""


def in_parent_and_child(folder, *uses):
    (folder / "log.csv").write_text(text_of(ROWS))
    command = [sys.executable, "-c", FORKING, *(f"streamppm.{use}" for use in uses)]
    return subprocess.check_output(command, cwd=folder, text=True).splitlines()


@on_posix
def test_a_forked_child_works_or_says_why_not(tmp_path):
    (tmp_path / "log.jsonl").write_text('{"user": 1, "item": 1, "rating": 1}\n')
    updated, fitted, filtered, lines = in_parent_and_child(
        tmp_path,
        "update(str(os.getpid()), 'log.csv', repeats='last', threads=2)",
        "fit('log.csv', k=2, sweeps=2, threads=2)",
        "summarize('log.csv', where='rating > 1')",
        "summarize('log.jsonl')",
    )
    assert (updated, fitted) == ("Result", "Model")
    assert filtered.startswith("--where needs Polars") and '"spawn"' in filtered
    assert "log.jsonl: JSON Lines needs Polars" in lines


@on_posix
@pytest.mark.long
def test_a_forked_child_says_why_it_cannot_read_a_delta_table(tmp_path):
    import deltalake

    deltalake.write_deltalake(tmp_path / "table", table_of(ROWS))
    assert "needs deltalake" in in_parent_and_child(tmp_path, "summarize('table')")[0]


@on_posix
@pytest.mark.parametrize(("prefix", "status"), [([], 130), long(["nohup"], 0)])
def test_a_hangup_removes_scratch_files_unless_it_is_ignored(prefix, status, tmp_path):
    command = [*prefix, *PROGRAM, "estimate", "-", "--repeats", "sum", "--temp-dir", tmp_path]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    heeded = partial(signal.signal, signal.SIGHUP, signal.SIG_DFL)  # the tests may be under nohup
    process = subprocess.Popen(command, bufsize=0, preexec_fn=heeded, **pipes)
    block, deadline = text_of(ROWS, None).encode() * 100, time.monotonic() + 100
    while not list(tmp_path.glob("*/rows-*")) and time.monotonic() < deadline:
        process.stdin.write(block)
    process.send_signal(signal.SIGHUP)
    _, complaint = process.communicate(timeout=60)
    assert (process.returncode, b"Traceback" in complaint) == (status, False)
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize(
    "start", ["threading.Thread(target=main).start()", "main()"], ids=["thread", "no SIGHUP"]
)
def test_the_program_runs_where_signals_are_lacking(start):
    script = (
        "import signal, threading; vars(signal).pop('SIGHUP', None);"
        f"from streamppm.cli.app import main; {start}"
    )
    done = subprocess.run([sys.executable, "-c", script, "--version"], capture_output=True)
    assert (done.stdout.split()[0], done.stderr) == (b"streamppm", b"")


@pytest.mark.skipif(sys.platform != "linux", reason="needs cgroups")
def test_a_cpu_quota_sets_the_default_threads(tmp_path, monkeypatch):
    def in_container(path):
        is_quota = path.startswith("/sys/fs/cgroup")
        return open(tmp_path / os.path.basename(path) if is_quota else path)

    (tmp_path / "cpu.max").write_text("50000 100000\n")
    monkeypatch.setattr("dask.system.open", in_container, raising=False)
    assert cores() == 1


def test_polars_follows_the_threads_that_are_asked_for(saved):
    script = (
        "import atexit, sys; from streamppm.cli.app import main;"
        "atexit.register(lambda: print(sys.modules['polars'].thread_pool_size())); main()"
    )
    flags = ["estimate", saved(text_of(ROWS)), "--where", "rating > 0", "--threads", "5"]
    environment = {name: each for name, each in os.environ.items() if name != "POLARS_MAX_THREADS"}
    printed = subprocess.check_output([sys.executable, "-c", script, *flags], env=environment)
    assert printed.split()[-1] == b"5"
