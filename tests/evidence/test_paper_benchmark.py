import math

import numpy as np
import polars as pl
import pytest
from matplotlib.image import imread

from benchmarks.paper import experiments
from benchmarks.paper.__main__ import main
from benchmarks.paper.runs import run_all
from benchmarks.paper.scores import scored, verdict


def sections_of(text):
    return {part.split("\n")[0]: part for part in text.split("\n## ")[1:]}


def test_the_quick_form_gives_every_table_and_figure_and_redraws_them(tmp_path, capsys):
    stars = np.random.default_rng(0).integers(1, 6, (40, 30))
    ratings = tmp_path / "ratings.dat"
    ratings.write_text(
        "".join(f"{u}::{i}::{r}::978300760\n" for (u, i), r in np.ndenumerate(stars))
    )
    main(["--quick", "--out", str(tmp_path), str(ratings)])
    first = sections_of(capsys.readouterr().out)

    assert first["Table 1"].count("| yes |") == 7
    assert first["Table 3"].count("\n| 0.") + first["Table 3"].count("\n| 1 |") == 48
    assert "(+81,710)" in first["Table 3"]
    assert f"40 × 30 | 1,200 | 0.00 | {stars.mean():.2f} | {stars.var():.2f}" in first["Table 4"]
    assert "ratings.dat" in first["Table 5"]
    for name in ("errors", "pole"):
        assert imread(tmp_path / f"accuracy-{name}.png").std() > 0

    main(["--redraw", "--out", str(tmp_path)])
    again = sections_of(capsys.readouterr().out)
    assert (again["Table 3"], again["Targets"]) == (first["Table 3"], first["Targets"])


def test_a_missing_file_is_refused_before_the_long_run(tmp_path, capsys):
    with pytest.raises(SystemExit):
        main(["--out", str(tmp_path), str(tmp_path / "u.data")])
    assert "u.data is not a file" in capsys.readouterr().err


def test_the_grid_is_the_papers_8640_different_logs():
    logs = [case.simulation for case in experiments.grid(quick=False)]
    assert len({log.seed for log in logs}) == len(logs) == 8640
    assert {(log.users, log.items) for log in logs} == {(1000, 1000)}


def test_an_invalid_run_counts_against_a_model():
    runs = run_all(list(experiments.overdispersed(quick=True))[:1], 1).head(3)
    runs = runs.with_columns(
        k=10,
        raw_k=pl.Series([9.0, 12.0, 10.0]),
        valid=pl.Series([True, True, False]),
        low=pl.Series([8.0, 11.0, None]),
        high=pl.Series([11.0, 13.0, None]),
    )
    score = scored(runs, "prior", "k")["A", 10]
    assert (score["signed"], score["absolute"], score["coverage"]) == pytest.approx(
        (0, 20, 100 / 3)
    )
    assert verdict("error", math.inf, 5)[-1] == verdict("coverage", 84.9, 85, True)[-1] == "MISSED"
