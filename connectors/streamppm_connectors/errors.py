"""The errors that a user can fix. Each message names the place, the cause and the fix."""


class StreamPPMError(Exception):
    """The base of every error that streamppm raises on purpose."""


class InputError(StreamPPMError):
    """A log, or a fact given about it, cannot be used."""


class UsageError(StreamPPMError):
    """An option is unknown or malformed, or contradicts another."""


class NoRows(InputError):
    """A file, or a whole log, holds neither a row nor a header."""


class BadSplit(Exception):
    """The text file at `args[0]` was cut for parallel reading, and must be read whole instead."""


def quoted(text: str | bytes) -> str:
    """A user's text as it goes into a message: short, and with control characters spelled out."""
    if isinstance(text, bytes):
        text = text.decode(errors="replace")
    return repr(text if len(text) <= 60 else text[:57] + "...")


def first_line(error: BaseException) -> str:
    """A library's own account of a failure, without its trailing context."""
    return (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".")
