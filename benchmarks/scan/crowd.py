"""100 million users: on this machine, on two small workers, and in a state. DuckDB checks them."""

from __future__ import annotations

import argparse
import json
import re
import shutil
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.scan.cases import Bench
from benchmarks.scan.cluster import two_workers
from benchmarks.scan.measure import Timing, check_against_peer, check_same, once, peer, streamppm

HEADER = ["rows", "users", "run", "time", "memory", "a worker's", "scratch", "network"]
WORKERS = ("--memory-limit", "1.5GB")  # each has a nanny, which ends it near that limit


def watched(
    command: list[str], scratch: Path, nannies: list[psutil.Process] = (), kill_at: float = 0
) -> tuple[Timing, list[str]]:
    """And its cells of the table. A worker is killed once the scratch has so many bytes."""
    peaks, most_scratch, traffic = {}, 0, psutil.net_io_counters(pernic=True)["lo"].bytes_sent
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(once, [*command, "--temp-dir", str(scratch)])
        while not wait([running], 0.1).done:
            with suppress(OSError, psutil.Error, TypeError):  # files and processes come and go
                size = sum(path.stat().st_size for path in scratch.glob("*/*"))
                most_scratch = max(most_scratch, size)
                for worker in (workers := [_worker_of(nanny) for nanny in nannies]):
                    status = Path(f"/proc/{worker.pid}/status").read_text()
                    peaks[worker.pid] = int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024
                if 0 < kill_at < size:
                    workers[0].kill()
                    kill_at = -1
    if len(peaks) != len(nannies) + (kill_at < 0) or kill_at > 0:
        raise SystemExit(f"{len(peaks)} workers ran: one was ended for its memory, or not killed.")
    traffic = psutil.net_io_counters(pernic=True)["lo"].bytes_sent - traffic
    sizes = max(peaks.values(), default=0), most_scratch, traffic * bool(nannies)
    return running.result(), [f"{size / 1e9:.2f} GB" if size else "" for size in sizes]


def _worker_of(nanny: psutil.Process) -> psutil.Process:
    return max(nanny.children(), key=lambda child: child.memory_info().rss, default=nanny)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scan.crowd", description=__doc__)
    parser.add_argument("--folder", type=Path, default=Path("bench-data"), help="needs 25 GB")
    folder = parser.parse_args().folder.resolve()
    (scratch := folder / "scratch").mkdir(parents=True, exist_ok=True)
    bench, state = Bench(folder, 1, 1), folder / "crowd-state"

    def show(run: str, timing: Timing, more: list[str], log: Timing | None = None) -> Timing:
        facts = json.loads((log or timing).output)["log"]
        sizes = [f"{facts[name] / 1e6:.0f}M" for name in ("rows", "users")]
        costs = [f"{timing.seconds:.0f} s", f"{timing.megabytes / 1000:.2f} GB"]
        print(f"| {' | '.join([*sizes, run, *costs, *more])} |", flush=True)
        return timing

    print(f"| {' | '.join(HEADER)} |\n|{' --- |' * len(HEADER)}")
    for name in ("half-crowd.parquet", "crowd.parquet"):
        command = streamppm("estimate", log := bench.log(name))
        local = show("two threads", *watched(command, scratch))
        check_against_peer(local, show("DuckDB", once(peer("duckdb", log)), [""] * 3, local))
        kills = {"two workers": 0} | (
            {"one of them killed": 3e9} if name == "crowd.parquet" else {}
        )
        for run, kill_at in kills.items():
            with two_workers(*WORKERS) as (address, nannies):
                remote = [*command, "--scheduler", address]
                check_same(local, show(run, *watched(remote, scratch, nannies, kill_at)))

    shutil.rmtree(state, ignore_errors=True)
    check_same(local, show("a new state", *watched(streamppm("update", state, log), scratch)))
    logs = log, bench.log("more-crowd.parquet")
    updated = show("1% more rows", *watched(streamppm("update", state, *logs), scratch))
    check_same(updated, once(streamppm("estimate", *logs, "--no-spectrum", "--temp-dir", scratch)))
    shutil.rmtree(state)


if __name__ == "__main__":
    main()
