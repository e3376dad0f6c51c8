"""Signals that end the program, after it has removed its scratch files."""

import signal
import threading

_HANGUP = getattr(signal, "SIGHUP", None)  # Windows has none


def stop_as_on_ctrl_c() -> None:
    if threading.current_thread() is not threading.main_thread():
        return  # only that one may set a handler
    signal.signal(signal.SIGTERM, _interrupt)
    if _HANGUP and signal.getsignal(_HANGUP) != signal.SIG_IGN:  # nohup ignores it
        signal.signal(_HANGUP, _interrupt)


def _interrupt(*received: object) -> None:
    if _HANGUP:  # a closed terminal sends two, and the second would cut the cleanup short
        signal.signal(_HANGUP, lambda *again: None)
    raise KeyboardInterrupt
