"""A real scheduler and real worker processes, on loopback, and a log for them to read."""

import os
import socket
import subprocess
import sys
import time

import distributed
from oracle import random_rows, table_of

ROWS = random_rows(20_000, 700, 300, repeats=True)
TABLE = table_of(ROWS)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


class Processes:
    def __init__(self):
        port = free_port()
        self.address, self.workers = f"tcp://127.0.0.1:{port}", []
        self.scheduler = self.start(
            "scheduler", "--port", port, "--dashboard-address", "127.0.0.1:0"
        )
        self.client = distributed.Client(self.address, timeout=60, set_as_default=False)

    def start(self, *arguments, **environment):
        command = [
            sys.executable,
            "-m",
            "dask",
            *map(str, arguments),
            "--host",
            "127.0.0.1",
            "--no-dashboard",
        ]
        return subprocess.Popen(
            command, env=os.environ | environment, stderr=subprocess.DEVNULL, cwd="/"
        )

    def add_worker(self, **environment):
        flags = ["--nthreads", 1, "--no-nanny", "--dashboard-address", "127.0.0.1:0"]
        self.workers.append(self.start("worker", self.address, *flags, **environment))
        self.settle()

    def kill(self, worker):
        worker.kill()
        worker.wait()
        self.workers.remove(worker)
        self.settle()

    def settle(self):
        wait_for(lambda: len(self.client.nthreads()) == len(self.workers))

    def busy(self):
        return any(self.client.processing().values())

    def close(self):
        self.client.close()
        for process in [*self.workers, self.scheduler]:
            process.kill()
            process.wait()
