"""What the report calls a log, what it headlines, and the command that it ends with."""

import shlex
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest
from commands import outcome
from oracle import codes, random_rows, run, table_of, text_of

import streamppm
from benchmarks.spectrum.simulated import log_of, settings

CLICKS = log_of(replace(settings(3)["clicks"], users=500, items=300, theta=1))
VALUES = {
    "stars": ("ratings", lambda random, n: random.integers(1, 6, n)),
    "stars, nearly all 5": ("ratings", lambda random, n: 5 - 4 * (random.random(n) < 0.002)),
    "half stars": ("ratings", lambda random, n: random.integers(1, 11, n) / 2),
    "a slider": ("ratings", lambda random, n: random.uniform(-10, 10, n)),
    "percent": ("ratings", lambda random, n: random.normal(70, 20, n).round().clip(0, 100)),
    "rare likes": ("ratings", lambda random, n: 1 * (random.random(n) < 0.02)),
    "hours": ("amounts", lambda random, n: random.lognormal(1, 2, n).round(1)),
    "prices": ("amounts", lambda random, n: random.gamma(2, 20, n).round(2)),
    "returns": (
        "amounts",
        lambda random, n: random.geometric(0.1, n) * random.choice([1, 1, -1], n),
    ),
    "plays": ("counts", lambda random, n: random.geometric(0.01, n)),
    "quantities": ("counts", lambda random, n: random.choice([1, 2, 3], n, p=[0.8, 0.15, 0.05])),
    "visits": ("counts", lambda random, n: random.geometric(0.8, n)),
    "ones": ("clicks", lambda random, n: np.ones(n)),
}


def log_with(name):
    return CLICKS.set_column(
        2, "value", pa.array(VALUES[name][1](np.random.default_rng(0), len(CLICKS)))
    )


@pytest.mark.parametrize("name", VALUES)
def test_ratings_are_told_from_amounts(name):
    result, kind = streamppm.estimate(log_with(name)), VALUES[name][0]
    assert f"These {kind} " in "".join(str(result).splitlines()[:2])
    assert (
        ("after adding" in str(result))
        == (result.advice.likelihood == "gaussian")
        == (kind == "ratings")
    )
    if kind != "counts":
        assert result.advice.task == ("predict" if kind == "ratings" else "rank")


@pytest.mark.parametrize("name", ["stars", "percent", "hours", "returns", "plays", "ones"])
def test_the_next_command_runs_and_tests_the_advice(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = "-my 'log' $(touch x); *.csv"
    pyarrow.csv.write_csv(log_with(name).rename_columns(["who is", "item", "value"]), path)
    flags = ["--user", "who is", "--where", "item != 7", "--shape", "600x400", "--", path]
    command = outcome(shlex.join(["estimate", *flags]))["out"].splitlines()[-1]
    program, *words = shlex.split(command)
    assert (program, words[:2]) == ("streamppm", ["verify", f"./{path}"])
    verified = outcome(shlex.join([*words, "--json"]))["out"]
    advised = outcome(shlex.join(["estimate", "--json", *flags]))["out"]
    assert verified["holdout"]["cells"] == advised["log"]["cells"]
    assert verified["likelihood"] == advised["advice"]["likelihood"]
    first, als = verified["trials"][0]["fit"], advised["advice"]["als"]
    assert first["k"] == (als["factors"] if als else advised["advice"]["k"])
    assert not als or (als["alpha"], als["regularization"]) == (
        first["alpha"],
        first["regularization"],
    )


def test_a_state_ends_with_an_export_and_a_pipe_asks_for_the_log(tmp_path):
    command = str(streamppm.update(tmp_path / "my state", log_with("stars"), k=2)).splitlines()[-1]
    assert "n_factors=2" in outcome(command.removeprefix("  streamppm "))["out"]
    piped = run("estimate", "-", input=text_of(random_rows()))
    assert piped.stdout.splitlines()[-1].split()[:3] == ["streamppm", "verify", "LOG"]


def test_a_discredited_k_is_never_the_headline():
    rows = random_rows(1500, 100, 100, step=3)
    rows[:3] = [(user, item, 900.0) for user, item, _ in rows[:3]]
    result = streamppm.estimate(table_of(rows), task="predict", spectrum=False)
    assert {"wide_interval", "k_exceeds_shape"} & set(codes(result))
    assert "do not fix K" in str(result).splitlines()[0]
    assert "Use K" not in str(result) + result.to_html()


def test_the_task_picks_the_spectrum_and_clicks_have_nothing_to_predict():
    ranked = streamppm.estimate(log_with("stars"), task="rank")
    assert (ranked.advice.k, ranked.advice.task) == (streamppm.estimate(CLICKS).advice.k, "rank")
    assert streamppm.estimate(log_with("hours"), task="predict").spectrum.of == "logs"
    assert streamppm.estimate(log_with("hours"), likelihood="gaussian").spectrum.of == "values"
    assert "--task rank" in streamppm.estimate(CLICKS, task="predict").warnings[0].message
    assert streamppm.estimate(CLICKS, model="original").advice.k == ranked.advice.k


def test_amounts_export_to_libraries_of_ratings_and_of_counts(tmp_path):
    hours = log_with("hours")
    pyarrow.csv.write_csv(hours, tmp_path / "hours.csv")
    for library, model in {"surprise": "SVD", "spark": "ALS", "hpfrec": "HPF"}.items():
        assert (
            f"model = {model}("
            in outcome(f"estimate {tmp_path}/hours.csv --export {library}")["out"]
        )
