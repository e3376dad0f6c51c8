"""Puts the tables together as Markdown, and draws the figures."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import polars as pl

from benchmarks.paper import figures, further_tables, paper_tables

KEY = (
    "Errors are medians of (K̂ − K)/K, in percent. The paper's values are in brackets. "
    "† marks a K̂ that is invalid in most runs, and – one that is missing."
)


def report(runs: Mapping[str, pl.DataFrame], movielens: Sequence[Path], out: Path) -> str:
    errors, pole = out / "accuracy-errors.png", out / "accuracy-pole.png"
    figures.errors(runs["grid"], errors)
    figures.pole_against_rho(pole)
    sections = {
        "Targets": further_tables.targets(runs),
        "Table 1": paper_tables.table_1(),
        "Table 3": paper_tables.table_3(runs["grid"]),
        "Figures 1 to 4": f"{errors} and {pole}",
        "Table 4": paper_tables.table_4(movielens) if movielens else "No files were given.",
        "Table 5": paper_tables.table_5(movielens),
        "Logs of 200,000 cells": further_tables.sparse(runs["sparse"]),
        "A sample of users": further_tables.sampled(runs["sampled"]),
        "Zeros not logged": further_tables.unlogged_zeros(runs["unlogged_zeros"]),
        "Negative-binomial counts": further_tables.overdispersed(runs["overdispersed"]),
    }
    return "\n\n".join([KEY, *(f"## {title}\n\n{body}" for title, body in sections.items())])
