"""Refuses work that cannot fit, before the system has to kill it."""

from streamppm.errors import InputError


def total_memory() -> int:
    import psutil

    return int(psutil.virtual_memory().total)


def check_memory(least_bytes: int, what: str, fix: str) -> None:
    if least_bytes > (present := total_memory()):
        raise InputError(
            f"{what} does not fit in memory: it needs at least {least_bytes // 10**9:,} GB, and "
            f"this machine has {present / 1e9:.1f}. {fix}."
        )
