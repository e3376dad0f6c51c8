"""Machine code on disk: a copy of the packages stands for an install."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import streamppm
import streamppm_connectors
import streamppm_native

HELPER = """
from streamppm_native.kernels import inline
from streamppm_connectors.steps import STEP

@inline
def stepped(number):
    return number + {}
"""
KERNEL = """
from streamppm_connectors.helper import stepped
from streamppm_native.kernels import kernel

@kernel
def twice(number):
    return 2 * stepped(number)
"""
RUN = """
from streamppm_connectors.doubling import twice
print(twice(1), sum(twice.stats.cache_hits.values()), type(twice._cache).__name__)
"""


@pytest.fixture
def install(tmp_path):
    for package in (streamppm, streamppm_connectors, streamppm_native):
        ignored = shutil.ignore_patterns("__pycache__")
        shutil.copytree(package.__path__[0], tmp_path / package.__name__, ignore=ignored)
    folder = tmp_path / "streamppm_connectors"
    (folder / "steps.py").write_text("STEP = 1")
    (folder / "helper.py").write_text(HELPER.format("STEP"))
    (folder / "doubling.py").write_text(KERNEL)
    return folder


def run(install, *arguments, **environment):
    inherited = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    environment = inherited | {"PYTHONPATH": str(install.parent)} | environment
    how = {"cwd": install.parent, "env": environment, "capture_output": True, "text": True}
    done = subprocess.run([sys.executable, "-B", *map(str, arguments)], **how)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_a_changed_helper_or_constant_is_compiled_afresh(install):
    assert run(install, "-c", RUN).startswith("4 0")
    assert run(install, "-c", RUN).startswith("4 1")
    (install / "helper.py").write_text(HELPER.format("STEP + 1"))
    assert run(install, "-c", RUN).startswith("6 0")
    (install / "steps.py").write_text("STEP = 5")
    assert run(install, "-c", RUN).startswith("14 0")


def test_an_untested_numba_keeps_its_own_cache(install):
    later = "import numba; numba.version_info = numba.version_info._replace(short=(9, 0))" + RUN
    assert [run(install, "-c", later) for _ in range(2)] == [
        "4 0 FunctionCache",
        "4 1 FunctionCache",
    ]


def with_nowhere_to_write(install):
    """Files stand where the folders would go, which stops even root."""
    for folder in {path.parent for path in install.parent.rglob("*.py")}:
        (folder / "__pycache__").touch()
    home = str(Path(install, "__pycache__"))
    return {"HOME": home, "XDG_CACHE_HOME": home}


def test_a_kernel_runs_with_nowhere_to_keep_it(install):
    assert run(install, "-c", RUN, **with_nowhere_to_write(install)) == "4 0 NullCache"


@pytest.mark.long
def test_a_read_only_install_with_no_home_estimates(install, log):
    command = "-m", "streamppm", "estimate", log, "--repeats", "keep", "--json", "--quiet"
    page = "--html", log.with_suffix(".html")
    found = json.loads(run(install, *command, *page, **with_nowhere_to_write(install)))
    assert found["log"] == streamppm.estimate(log, repeats="keep").to_dict()["log"]
