"""`simulate --like`, and the exposure model that it draws from."""

import numpy as np
import polars as pl
import pytest
from commands import outcome

import streamppm
from benchmarks.tails.logs import quantiles
from benchmarks.tails.recovery import drawn
from streamppm.predictive import popularity, simulation

pytestmark = pytest.mark.usefixtures("few_draws")
COUNTS = pl.from_arrow(drawn("large counts", 2, 1.0, 0, (300, 400), 0.05))
LOG = COUNTS.with_columns(user=pl.format("ann{}", "user"), item=pl.col("item") + 5000)


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def twin_of(log, options="", out="twin.csv"):
    log.write_csv("log.csv")
    assert outcome(f"simulate {out} --like log.csv {options}")["status"] == 0
    return pl.read_csv(out)


def assert_same_shape(twin, log):
    assert len(twin) == pytest.approx(len(log), rel=0.02)
    assert not twin.select("user", "item").is_duplicated().any()
    for side in ("user", "item"):
        drawn, real = (each[side].value_counts()["count"] for each in (twin, log))
        assert len(drawn) == len(real)
        assert quantiles(drawn) == pytest.approx(quantiles(real), rel=0.25)


def test_a_twin_has_the_logs_shape_and_values_but_none_of_its_ids(monkeypatch):
    monkeypatch.setattr(simulation, "BLOCK_NUMBERS", 500)
    monkeypatch.setattr(popularity, "_IDS_AT_ONCE", 70)
    assert_same_shape(twin := twin_of(LOG), LOG)
    assert quantiles(twin["value"]) == pytest.approx(quantiles(LOG["value"]), rel=0.3)
    assert set(twin["user"]) == set(range(1, LOG["user"].n_unique() + 1))
    assert twin["item"].max() < 5000 and twin["value"].dtype == pl.Int64


def test_a_state_gives_the_twin_of_its_log_and_a_seed_another():
    twin = twin_of(LOG)
    streamppm.update("state", "log.csv")
    outcome("simulate of_state.csv --like state")
    assert pl.read_csv("of_state.csv").equals(twin)
    assert not twin_of(LOG, "--seed 1", "other.csv").equals(twin)


def test_ratings_keep_their_scale_and_clicks_are_ones():
    stars = LOG.with_columns(rating=(pl.col("value").log().round() / 2 + 1).clip(1, 5)).drop(
        "value"
    )
    twin = twin_of(stars)
    assert set(twin["value"]) <= set(stars["rating"])
    assert twin["value"].mean() == pytest.approx(stars["rating"].mean(), abs=0.2)
    clicks = twin_of(LOG, "--count", "clicks.csv")
    assert set(clicks["value"]) == {1}
    assert_same_shape(clicks, LOG)


def test_a_dense_log_keeps_its_cells():
    user, item = np.nonzero(np.random.default_rng(0).random((200, 30)) < np.linspace(0.4, 1, 30))
    log = pl.DataFrame({"user": user, "item": item})
    assert_same_shape(twin_of(log), log)


@pytest.mark.parametrize(
    "flags", ["--like log.csv --theta 0.1", "--like log.csv --zeros", "--count"]
)
def test_flags_of_the_other_kind_are_refused(flags):
    LOG.write_csv("log.csv")
    assert outcome(f"simulate twin.csv {flags}")["status"] == 2


def test_hpfrecs_hierarchy_spreads_as_the_log_does():
    from scipy.special import polygamma

    LOG.write_csv("log.csv")
    code = outcome("estimate log.csv --export hpfrec")["out"]
    for name in ("a_prime", "c_prime"):
        shape = float(code.split(f"{name}=")[1].split(",")[0])
        assert polygamma(1, shape) ** 0.5 == pytest.approx(1, abs=0.2)
