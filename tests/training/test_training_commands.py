import json
import os
import shlex
import signal
import subprocess
import sys
import time

import numpy as np
import pyarrow.parquet as pq
import pytest
from drawn_logs import draw_ratings, write_log
from typer.testing import CliRunner

import streamppm
from streamppm import load_model, progress
from streamppm.cli.app import program


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    cells, _, _ = draw_ratings(users=40, items=25, density=0.8, noise=1)
    return write_log(tmp_path_factory.mktemp("logs") / "ratings.csv", cells)


def run(command, *arguments):
    arguments = [command, *arguments]
    result = CliRunner().invoke(
        program(arguments), list(map(str, arguments)), catch_exceptions=False
    )
    progress.shown.set(False)
    assert result.exit_code == 0, result.output
    return result


def test_fit_saves_what_it_prints(log, tmp_path):
    flags = ["--method", "adaptive", "-k", 2, "--covariance", "full", "--user-prior", 1, 0.5]
    printed = json.loads(run("fit", log, *flags, "--out", tmp_path / "m", "--json").stdout)
    assert printed == load_model(tmp_path / "m").to_dict()
    assert (printed["method"], printed["k"], printed["covariance"]) == ("adaptive", 2, "full")
    assert printed["priors"]["user"]["variance"] == 0.5


def test_fit_says_when_the_model_is_not_kept_and_warns_on_stderr(log):
    result = run("fit", log, "--sweeps", 3)
    assert "in 3 sweeps" in result.stdout and "--out DIR" in result.stdout
    assert "too small" in result.stderr and "too small" not in result.stdout
    assert run("fit", log, "--sweeps", 3, "--quiet").stderr == ""


def test_fit_ends_with_steps_that_run_whatever_the_folder_is_called(log, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    printed = run("fit", log, "--task", "predict", "-k", 2, "--out", "-it's $PATH").stdout
    assert "summarise 100 draws" in printed and "recommend" not in printed
    names = {"streamppm": streamppm, "users": [1, 2], "items": [3, 3]}
    assert len(eval(printed.splitlines()[-1].strip(), names)) == 2
    printed = run("fit", log, "--task", "rank", "-k", 2, "--out", "-it's $HOME").stdout
    command, _, python = (line.strip() for line in printed.splitlines()[-3:])
    run(*shlex.split(command)[1:])
    exec(f"import streamppm; {python}", names := {})
    assert pq.read_table("recommendations.parquet").equals(names["model"].recommend_all())


def test_verify_prints_the_verdict_of_its_json_first(log):
    verdict = json.loads(run("verify", log, "--json").stdout)["verdict"]
    assert " ".join(run("verify", log).stdout.split()).startswith(verdict["message"])


def test_a_scan_imports_no_trainer(log):
    script = (
        "import sys, streamppm, streamppm.cli.training, streamppm.report.exports;"
        "streamppm.estimate(sys.argv[1]);"
        "print([name for name in sys.modules if name.startswith('streamppm.training')])"
    )
    assert subprocess.check_output([sys.executable, "-c", script, log], text=True) == "[]\n"


@pytest.mark.skipif(os.name != "posix", reason="needs pthread_sigmask")
def test_ctrl_c_is_heard_during_a_call_that_is_deaf_to_it(log):
    script = (
        "import os, signal, time, streamppm.cli.app as app;"
        "from streamppm.training.trainers.pmf import PMF;"
        "deaf = lambda: signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT]);"
        "PMF.sweep = lambda self: (deaf(), os.kill(os.getpid(), signal.SIGINT), time.sleep(600));"
        "app.main()"
    )
    command = [sys.executable, "-c", script, "fit", log, "-k", "2", "--method", "pmf"]
    done = subprocess.run(command, capture_output=True, timeout=100)
    assert (done.returncode, b"Traceback" in done.stderr) == (130, False)


def test_ctrl_c_ends_a_sweep_that_would_take_hours(tmp_path):
    users = np.arange(60_000)
    log = write_log(tmp_path / "log.csv", (users, users, np.ones(len(users))))
    script = (
        "import streamppm.training.trainers.expomf as trainer, streamppm.cli.app as app;"
        "sweep = trainer.ExposureMF.sweep;"
        "trainer.ExposureMF.sweep = lambda self: (print(flush=True), sweep(self)); app.main()"
    )
    command = [sys.executable, "-c", script, "fit", log, "--method", "expomf", "-k", "200"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            time.sleep(0.5)
            process.send_signal(signal.SIGINT)
            complaint = process.communicate(timeout=30)[1]
        finally:
            process.kill()
    assert (process.returncode, b"Traceback" in complaint) == (130, False)
