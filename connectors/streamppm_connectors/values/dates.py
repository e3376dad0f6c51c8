"""Dates and times as people write them, where they can mean one moment only."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import lru_cache

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MONTHS = "january february march april may june july august september october november december"
MONTH_NUMBERS = {
    name[:letters]: number
    for number, name in enumerate(MONTHS.split(), 1)
    for letters in range(3, len(name) + 1)
}
YEAR_LAST = re.compile(r"\d{1,2}([/.-])\d{1,2}\1(\d{4}|\d{2})\b")

_WEEKDAY = r"((mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +)?"
_YEAR, _DAY = r"(?P<year>\d{4})", r"(?P<day>\d\d?)(st|nd|rd|th)?"
_MONTH = r"(?P<month>[a-z]{3,9})\.?"
_CLOCK = (
    r"((,? +(at )?|[T:_])(?P<hour>\d\d?):(?P<minute>\d\d)(:(?P<second>\d\d)([.,](?P<part>\d+))?)?"
    r"\s*(?P<half>[ap]m)? *(z|utc|gmt)? *(?P<zone>[+-]\d\d(:?\d\d)?)?)?"
)
FORMS = [
    re.compile(_WEEKDAY + form, re.IGNORECASE)
    for form in (
        rf"{_YEAR}[/.-](?P<month>\d\d?|[a-z]{{3}})[/.-]{_DAY}{_CLOCK}",
        rf"{_DAY}\.?[ /-]?{_MONTH}(, |[ /-]?){_YEAR}{_CLOCK}",
        rf"{_MONTH}[ /-]+{_DAY}(, ?|[ /-]){_YEAR}{_CLOCK}",
        rf"{_MONTH} +{_DAY}{_CLOCK} +{_YEAR}",  # as C's ctime writes it
        rf"{_YEAR}[年년] ?(?P<month>\d\d?)[月월] ?{_DAY}[日일]{_CLOCK}",
    )
]


@lru_cache(1 << 15)
def nanoseconds_of(text: str) -> int | None:
    """Since 1970, in UTC unless the text names an offset. None if it is no date."""
    with suppress(ValueError, KeyError, OverflowError):
        found = next(filter(None, (form.fullmatch(text) for form in FORMS)), None)
        moment = datetime.fromisoformat(_in_iso_form(found) if found else text)
        since = moment.replace(tzinfo=moment.tzinfo or UTC) - EPOCH
        beyond_microseconds = int((found["part"] or "")[6:9].ljust(3, "0")) if found else 0
        return since // timedelta(microseconds=1) * 1000 + beyond_microseconds
    return None


def _in_iso_form(found: re.Match[str]) -> str:
    day, hour, minute, second = (int(found[n] or 0) for n in ("day", "hour", "minute", "second"))
    month = found["month"].lower()
    if found["half"]:
        hour = hour % 12 + 12 * (found["half"].lower() == "pm")
    date = (
        f"{found['year']}-{int(month) if month.isdecimal() else MONTH_NUMBERS[month]:02}-{day:02}"
    )
    return f"{date}T{hour:02}:{minute:02}:{second:02}.{found['part'] or 0}{found['zone'] or ''}"
