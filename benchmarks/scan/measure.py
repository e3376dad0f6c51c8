"""Times whole processes, and checks that they agree."""

from __future__ import annotations

import compileall
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path


@dataclass
class Timing:
    seconds: float
    megabytes: float  # the peak resident size, in 10⁶ bytes
    cpu_seconds: float
    output: str


def compile_sources() -> None:
    """To bytecode, as an installation does, and has done for the peers. A clone may have none."""
    for package in ("streamppm", "connectors", "native"):
        compileall.compile_dir(Path(__file__).parents[2] / package, quiet=1)


def streamppm(*arguments: object) -> list[str]:
    return [sys.executable, "-m", "streamppm", *map(str, arguments), "--json", "--quiet"]


def peer(engine: str, path: Path) -> list[str]:
    return [sys.executable, str(Path(__file__).with_name("peers.py")), engine, str(path)]


def once(command: list[str], **how) -> Timing:
    """A child starts from its parent's peak memory, so this process must stay small."""
    with tempfile.TemporaryFile("w+") as output:
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=output, **how)
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - start, status
        if status:
            raise SystemExit(f"Failed: {' '.join(command)}")
        output.seek(0)
        cpu_seconds = usage.ru_utime + usage.ru_stime
        return Timing(seconds, usage.ru_maxrss * 1024 / 1e6, cpu_seconds, output.read())


def side_by_side(
    commands: dict[str, list[str]], runs: int, before: Callable[[str], None] = lambda name: None
) -> dict[str, Timing]:
    """Takes turns, and gives each command's median time and highest memory."""
    timings: dict[str, list[Timing]] = {name: [] for name in commands}
    for _ in range(runs):
        for name, command in commands.items():
            before(name)
            timings[name].append(once(command))
    return {
        name: Timing(
            statistics.median(run.seconds for run in found),
            max(run.megabytes for run in found),
            statistics.median(run.cpu_seconds for run in found),
            found[-1].output,
        )
        for name, found in timings.items()
    }


def check_against_peer(ours: Timing, theirs: Timing) -> None:
    (users, cells, total, squares, by_user), (items, *_, by_item) = json.loads(theirs.output)
    size = users * items
    variance = squares / size - (total / size) ** 2
    expected = {
        "log": {"users": users, "items": items, "cells": cells, "mean": total / cells},
        "zero_filled": {
            "variance": variance,
            "rho_user": ((by_user - squares) / size / (items - 1) - (total / size) ** 2) / variance,
            "rho_item": ((by_item - squares) / size / (users - 1) - (total / size) ** 2) / variance,
        },
    }
    _check(json.loads(ours.output), expected)


def check_same(first: Timing, second: Timing) -> None:
    expected = json.loads(second.output)
    _check(json.loads(first.output), {part: expected[part] for part in ("log", "zero_filled")})


def _check(found: dict, expected: dict) -> None:
    for part, figures in expected.items():
        for name, value in figures.items():
            if not math.isclose(found[part][name], value, rel_tol=1e-9, abs_tol=1e-14):
                raise SystemExit(f"{part}.{name} is {found[part][name]}, and should be {value}")
