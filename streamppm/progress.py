"""A progress bar on the terminal, for steps that turn out to be long."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar

PATIENCE = 0.5  # seconds before a bar appears
shown: ContextVar[bool] = ContextVar("shown", default=False)  # the command line turns it on


@contextmanager
def progress(label: str) -> Iterator[Callable[[float], None]]:
    """Gives a function that takes the share of the work done, from any thread."""
    if not (shown.get() and sys.stderr.isatty()):
        yield lambda share: None
        return
    from rich.console import Console
    from rich.progress import Progress

    bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
    task, due, lock = bar.add_task(label, total=1), time.monotonic() + PATIENCE, threading.Lock()
    with ExitStack() as stack:

        def report(share: float) -> None:
            bar.update(task, completed=share)
            with lock:
                if not bar.live.is_started and not over and time.monotonic() > due:
                    stack.enter_context(bar)

        over = False
        try:
            yield report
        finally:
            with lock:
                over = True
