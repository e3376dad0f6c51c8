"""`--where`: a SQL condition over rows whose columns may all be text."""

import re
from collections.abc import Callable, Sequence
from itertools import combinations

import numpy as np
import polars as pl
import pyarrow as pa

from streamppm_connectors.errors import InputError, UsageError, first_line, quoted
from streamppm_connectors.schema.columns import find_column, listed
from streamppm_connectors.values.arrays import Mask, is_text
from streamppm_connectors.values.ids import id_keys
from streamppm_connectors.values.numbers import NumberReader

ACROSS_ROWS = re.compile(
    r"(?i)\b(avg|sum|min|max|count|median|quantile\w*|std\w*|var|var_\w+|variance|first|last|over)"
    r"\s*\("
)


def _with_names_quoted(sql: str, names: Sequence[str]) -> str:
    """`user` is also a word of SQL."""

    def quote(token: re.Match[str]) -> str:
        return (
            f'"{token[1]}"' if token[1] and find_column(names, token[1]) is not None else token[0]
        )

    return re.sub(
        r"""(?i)'[^']*'|"[^"]*"|(?:\bas\s+|::)\w+|\b([a-z_]\w*)\b(?!\s*[('])""", quote, sql
    )


class Condition:
    """A text column is a number wherever the condition allows it: its rows never decide."""

    def __init__(
        self, sql: str, place: str, names: Sequence[str], reader: Callable[[], NumberReader]
    ) -> None:
        self._sql, self._place = sql, place
        try:
            self._expression = pl.sql_expr(_with_names_quoted(sql, names))
        except pl.exceptions.PolarsError as error:
            raise UsageError(
                f"--where {quoted(sql)} is not a SQL condition: {first_line(error)}. "
                "Write it like \"Quantity > 0 AND Country = 'France'\"."
            ) from None
        self._code = re.sub(r"'[^']*'", "''", sql)
        if ACROSS_ROWS.search(self._code):
            raise UsageError(
                "--where sees one row at a time. Put a number in the aggregate's place."
            )
        self._names = list(dict.fromkeys(self._expression.meta.root_names()))
        self.indices = []
        for name in self._names:
            if (index := find_column(names, name)) is None:
                raise InputError(
                    f"{place}: --where uses {quoted(name)}, and there is no such column. Its "
                    f"columns are: {listed(names)}. Put text in single quotes."
                )
            self.indices.append(index)
        self._readers = {name: reader() for name in self._names}
        self._numeric: Sequence[str] | None = None

    def matches(
        self, columns: list[pa.Array], rows: int, place: Callable[[int], str]
    ) -> tuple[Mask, dict[str, Mask]]:
        """The rows that match, and by column those whose text should be a number and is not."""
        arrays = {
            name: column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
            for name, column in zip(self._names, columns, strict=True)
        }
        texts = [name for name, column in arrays.items() if is_text(column.type)]
        series = {name: pl.Series(column) for name, column in arrays.items() if name not in texts}
        try:
            if self._numeric is None:
                self._numeric = self._choose_numeric(texts, series)
            unreadable = {}
            for name in texts:
                if name in self._numeric:
                    series[name], unreadable[name] = self._as_numbers(name, arrays[name], place)
                else:
                    text = pl.Series(arrays[name]).cast(pl.String).str.strip_chars()
                    series[name] = text.replace("", None)
            return np.broadcast_to(self._evaluate(series).to_numpy(), rows), unreadable
        except pl.exceptions.PolarsError as error:
            raise InputError(
                f"{self._place}: --where {quoted(self._sql)} does not fit its columns: "
                f"{first_line(error)}. Check the types it compares, and --encoding."
            ) from None

    def _evaluate(self, series: dict[str, pl.Series]) -> pl.Series:
        return (
            pl.DataFrame(series)
            .select(self._expression & True)
            .to_series()
            .fill_null(False)
            .cast(pl.Boolean)
        )

    def _choose_numeric(self, texts: list[str], typed: dict[str, pl.Series]) -> Sequence[str]:
        # These two forms take any type, and so say nothing in favour of numbers.
        code = re.sub(
            r'(?i)("[^"]+"|\w+)(\s+is\s+(not\s+)?null|(\s+as\s+|::)(text|varchar|string))',
            "",
            self._code,
        )
        open_to_doubt = [
            name for name in texts if re.search(rf"(?<!\w){re.escape(name)}(?!\w)", code)
        ]
        for size in range(len(open_to_doubt), 0, -1):
            for numeric in combinations(open_to_doubt, size):
                trial = {name: column.clear(1) for name, column in typed.items()}
                trial |= {name: pl.Series([1.0] if name in numeric else ["1"]) for name in texts}
                try:
                    self._evaluate(trial)
                except pl.exceptions.PolarsError:
                    continue
                return numeric
        return ()

    def _as_numbers(
        self, name: str, column: pa.Array, place: Callable[[int], str]
    ) -> tuple[pl.Series, Mask]:
        values, empty = self._readers[name].read(column, place)
        empty = np.zeros(len(values), bool) if empty is None else empty
        unreadable = np.isnan(values) & ~empty
        known = ~(empty | unreadable)
        exact = values
        if (np.abs(values[known]) >= 2**53).any():
            keys = id_keys(column)
            exact = keys if (keys[known] == values[known]).all() else values
        return pl.Series(exact).set(pl.Series(~known), None), unreadable
