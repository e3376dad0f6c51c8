"""Finds where a SQL condition uses a column as a time, whatever type the column has.

Polars would compare a number with a date, so trying each type cannot tell.
"""

import re
from collections.abc import Callable

import numpy as np

from streamppm_connectors.errors import UsageError
from streamppm_connectors.values.dates import nanoseconds_of

AS_TIME = "\0"  # ends the name under which a column's times are given to the condition
# While the patterns below apply, "3" is a column, "t3" its times, '3' a text and 'd3' a date.
MARKS = {'"': "t", "'": "d"}
_COLUMN, _TIMES, _DATE = r'"(\d+)"', r'"t\d+"', r"'(d\d+)'"
_TYPE = r"(?:date|datetime|timestamp\w*(?: with(?:out)? time zone)?)\b"
_NOW = r"\b(?:current_date|current_timestamp|now ?\(\))"
_SPAN = r"\binterval (?:'\w+'|\d+)(?: (?:year|month|week|day|hour|minute|second)s?\b)?"
_CALL = r"\bstrptime ?\([^()]*\)"
_TERM = (
    rf"(?:{_TIMES}|{_NOW}|{_SPAN}|{_CALL}|\b{_TYPE} ?'\w+'"
    rf"|\b(?:try_)?cast ?\([^()]* as {_TYPE} ?\)|['\"]\w+['\"] ?:: ?{_TYPE})"
)
_ENDING = rf"(?:{_TERM}|{_SPAN} ?\))"
_ORDER = r"(?:<=|>=|<(?!>)|(?<!<)>|(?: not)? between )"
_JOIN = rf"(?: ?(?:{_ORDER}|<>|!=|==?|[-+]|(?: not)? in ?(?=\()) ?)"
_PARTS = "year|quarter|month|week|day|dayofweek|dayofmonth|dayofyear|hour|minute|second|strftime"
# In each, the first group is the column, or the date in plain quotes.
USES_AS_TIME = [
    rf"{_COLUMN}(?= ?(?:as |:: ?)(?:{_TYPE}|time\b))",
    rf"\b(?:{_PARTS}) ?\( ?{_COLUMN}(?= ?[,)])",
    rf"\b(?:extract ?\( ?\w+ from|date_part ?\( ?'\w+' ?,) ?{_COLUMN}(?= ?\))",
    rf"{_COLUMN}(?={_JOIN}\(* ?{_TERM})",
    rf"{_ENDING}{_JOIN}{_COLUMN}(?! ?(?:::|\|\|))",
    rf"(?<!\|\| ){_COLUMN}(?= ?{_ORDER} ?{_DATE})",
    rf"'d\d+' ?{_ORDER} ?{_COLUMN}(?! ?(?:::|\|\|))",
    rf"{_TERM} between [^()]*? and {_COLUMN}",
]
DATES_AS_TIME = [
    rf"{_ENDING}{_JOIN}(?:\( ?)?{_DATE}(?! ?::)",
    rf"(?<![a-z] ){_DATE}(?={_JOIN}{_TERM})",
    rf"(?:^|\b(?:and|or|not) ){_DATE}(?={_JOIN}{_TERM})",
    rf"(?: between {_TERM} and | in ?\((?: ?{_TERM} ?,)+ ?){_DATE}",
]
_DAY = r"(?: as date ?\)|:: ?date\b|\bcurrent_date\b|\bdate ?'\w+'|\bdatetime 'd\d+')"
_MOMENT = rf"(?!{_SPAN}){_TERM}"
_DIFFERENCE = rf"{_MOMENT} ?- ?{_MOMENT}"
_COMPARED = rf" ?(?:{_ORDER}|<>|!=|==?) ?"
SPAN_AS_NUMBER = rf"(?i){_DIFFERENCE}[ )]*{_COMPARED}-?\d|\d{_COMPARED}[ (]*{_DIFFERENCE}"


def with_times_marked(sql: str, is_temporal: Callable[[str], bool]) -> str:
    """`sql` has its column names in quotes."""
    held: list[str] = []

    def hold(token: re.Match[str]) -> str:
        quote, text = token[0][0], token[0][1:-1]
        held.append(text)
        is_time = is_temporal(text) if quote == '"' else _is_date(text)
        return f"{quote}{MARKS[quote] if is_time else ''}{len(held) - 1}{quote}"

    def restore(token: re.Match[str]) -> str:
        typed, quote, kind, number = token.groups()
        text = held[int(number)]
        if kind == "d" and typed:
            moment = np.datetime64((nanoseconds_of(text) or 0) // 1000, "us")
            is_day = typed.lower().startswith("date ") or moment == moment.astype("M8[D]")
            is_day &= not typed.lower().startswith("timestamp")
            return f"DATE '{moment.astype('M8[D]')}'" if is_day else f"TIMESTAMP '{moment}'"
        return f"{typed or ''}{quote}{text}{AS_TIME if kind == 't' else ''}{quote}"

    code = " ".join(re.sub(r"""'(?:[^']|'')*'|"[^"]*\"""", hold, sql).split())
    code = re.sub(r'(?i)\bdate ?\( ?("\w+") ?\)', r"CAST(\1 AS DATE)", code)
    code = re.sub(r"(?i)\btimestamp(tz| with(out)? time zone)\b", "TIMESTAMP", code)
    code = re.sub(rf"(?i)({_DAY} ?[-+]) ?(\d+)(?![.\w])", r"\1 INTERVAL \2 DAY", code)
    before = None
    while code != before:
        before = code
        for pattern in USES_AS_TIME:
            code = _prefixed(code, pattern, 0, "t")
        for pattern in DATES_AS_TIME:
            code = _prefixed(code, pattern, 1, " DATETIME ")
        code = " ".join(code.split())
    if re.search(SPAN_AS_NUMBER, code):
        raise UsageError(
            "--where compares the time between two dates with a plain number. Give the number a "
            "unit, as in INTERVAL '3 days'."
        )
    if re.search(_SPAN, code, re.IGNORECASE):  # Polars drops the hours that are added to a date
        code = re.sub(rf"(?i){_DAY}(?! ?(?:as |::|\|\|))", r"\g<0>::TIMESTAMP", code)
    return re.sub(r"""(?i)(\b(?:date|datetime|timestamp) ?)?(['"])([td]?)(\d+)\2""", restore, code)


def _is_date(text: str) -> bool:
    return not text.isdecimal() and nanoseconds_of(text) is not None


def _prefixed(code: str, pattern: str, back: int, prefix: str) -> str:
    """With `prefix` put `back` characters before the first group of each match."""

    def put(found: re.Match[str]) -> str:
        at = found.start(1) - found.start() - back
        return found[0][:at] + prefix + found[0][at:]

    return re.sub(pattern, put, code, flags=re.IGNORECASE)
