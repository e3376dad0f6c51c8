"""The errors that a user can fix. Each message names the place, the cause and the fix."""

from typing import Any

from streamppm_connectors.urls import without_secrets


class StreamPPMError(Exception):
    """The base of every error that streamppm raises on purpose."""

    def __init__(self, *texts: object) -> None:
        super().__init__(*(without_secrets(t) if isinstance(t, str) else t for t in texts))


class InputError(StreamPPMError):
    """A log, or a fact given about it, cannot be used."""


class UsageError(StreamPPMError):
    """An option is unknown or malformed, or contradicts another."""


class NeedsOption(InputError):
    """A fault that an option may mend. A caller that lacks the option can give another fix."""

    def __init__(self, cause: str, fix: str) -> None:
        super().__init__(cause, fix)
        self.cause, self.fix = self.args

    def __str__(self) -> str:
        return f"{self.cause}. {self.fix}."


class NoRows(InputError):
    """A file, or a whole log, holds neither a row nor a header."""


class RemoteError(InputError):
    """A server does not give a file, and asking again has not helped or would not."""


class Missing(RemoteError):
    """The server has no such file."""


class BadSplit(Exception):
    """A table was cut for parallel reading, and must be read whole instead."""

    def __init__(self, table: str, subject: str = "form") -> None:
        super().__init__(table, subject)
        self.table, self.subject = table, subject  # on which its pieces disagree


def bad_row(cause: str, fix: str, faulty: Any, if_many: str) -> NeedsOption:
    """Offers to skip bad rows only where few would go. `faulty` is a mask of a batch's rows."""
    since = faulty[faulty.argmax() :]
    if faulty.mean() > 0.5 or (since.sum() >= 10 and since.mean() > 0.25):
        return NeedsOption(
            f"{cause}, like many of the rows below" if len(since) > 1 else cause, if_many
        )
    return NeedsOption(cause, f"{fix}, or leave such rows out with --bad-rows skip")


def quoted(text: str | bytes) -> str:
    """A user's text as it goes into a message: short, and with control characters spelled out."""
    if isinstance(text, bytes):
        text = text.decode(errors="replace")
    text = without_secrets(text)  # before it is cut, and no longer looks like a URL
    return repr(text if len(text) <= 60 else text[:57] + "...")


def first_line(error: BaseException) -> str:
    """A library's own account of a failure, without its trailing context."""
    line = (str(error).strip() or type(error).__name__).splitlines()[0]
    return without_secrets(line).rstrip(".")
