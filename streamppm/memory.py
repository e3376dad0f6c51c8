"""Refuses work that cannot fit, before the system has to kill it."""

from streamppm.errors import InputError


def check_memory(least_bytes: int, what: str, fix: str) -> None:
    import psutil

    if least_bytes > (present := psutil.virtual_memory().total):
        raise InputError(
            f"{what} does not fit in memory: it needs at least {least_bytes // 10**9:,} GB, and "
            f"this machine has {present / 1e9:.1f}. {fix}."
        )
