"""A Dask scheduler and two workers of one thread, in processes of their own on this machine."""

from __future__ import annotations

import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil

from benchmarks.scan.measure import once


@contextmanager
def two_workers(*flags: str) -> Iterator[tuple[str, list[psutil.Process]]]:
    """The scheduler's address, and what was started for each worker."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    address = f"tcp://127.0.0.1:{port}"
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    worker = ["worker", address, "--nthreads", "1", *flags]
    processes = [
        psutil.Popen([sys.executable, "-m", "dask", *role, *local], stderr=subprocess.DEVNULL)
        for role in (["scheduler", "--port", str(port)], worker, worker)
    ]
    try:
        client = f"distributed.Client({address!r}, timeout=60)"
        once([sys.executable, "-c", f"import distributed; {client}.wait_for_workers(2)"])
        yield address, processes[1:]
    finally:
        for process in processes:
            for each in [*process.children(recursive=True), process][::-1]:
                with suppress(psutil.NoSuchProcess):
                    each.kill()
            process.wait()
