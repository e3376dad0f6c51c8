"""Numbers and users' text, as they stand in a sentence."""


def number(value: float, digits: int = 3) -> str:
    return f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e9 else f"{value:.{digits}g}"


def counted(amount: int, noun: str) -> str:
    return f"1 {noun}" if amount == 1 else f"{amount:,} {noun}s"


def duration(days: float) -> str:
    amount, unit = (days, "day") if days >= 1 else (24 * days, "hour")
    return f"1 {unit}" if number(amount) == "1" else f"{number(amount)} {unit}s"


def printable(text: str) -> str:
    """With no character that could steer a terminal."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)
