"""How a group of runs is scored against the truth, and how a table is printed."""

from collections.abc import Iterable, Sequence

import polars as pl

ERROR = 100 * (pl.col("raw_k") / pl.col("k") - 1)
_VALID = pl.col("valid")
_THETA_ERROR = 100 * (pl.col("found_theta") / pl.col("theta") - 1)
_SCORES = {
    "runs": pl.len(),
    "valid_share": 100 * _VALID.mean(),
    # The formula's value, valid or not, which is all that the paper has.
    "signed": ERROR.median(),
    "lower_quartile": ERROR.quantile(0.25, "linear"),
    "upper_quartile": ERROR.quantile(0.75, "linear"),
    # An invalid run counts against the model in these two, so that declining cannot flatter it.
    "absolute": pl.when(_VALID).then(ERROR.abs()).otherwise(float("inf")).median(),
    "coverage": 100 * pl.col("k").is_between("low", "high").fill_null(False).mean(),
    "warned": 100 * (pl.col("warnings") != "").mean(),
    "theta_signed": _THETA_ERROR.median(),
    "theta_absolute": pl.when(_VALID).then(_THETA_ERROR.abs()).otherwise(float("inf")).median(),
}


def scored(runs: pl.DataFrame, *by: str) -> dict:
    """Each group's scores, in percent, under the group's values of the columns `by`."""
    groups = runs.group_by(by, maintain_order=True).agg(**_SCORES)
    return groups.rows_by_key(by, named=True, unique=True)


def percent(value: float | None, sign: str = "") -> str:
    if value is None or not abs(value) < float("inf"):
        return "–"
    return f"{value:{sign},.{0 if abs(value) >= 100 else 1}f}"


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def verdict(what: str, worst: float, limit: float, at_least: bool = False) -> list[str]:
    met = worst >= limit if at_least else worst <= limit
    target = f"at {'least' if at_least else 'most'} {limit:g}"
    return [what, target, percent(worst), "met" if met else "MISSED"]
