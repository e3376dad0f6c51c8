"""Lognormal priors: when they are advised, and that they recover a known truth."""

import html

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from commands import outcome
from known_logs import drawn as drawn_from_gamma
from oracle import REAL_LOGS, assert_same, codes, needs_real_logs, refused

import streamppm
from benchmarks.tails import logs, twins
from benchmarks.tails.recovery import SDS, drawn, scales

pytestmark = pytest.mark.xdist_group("long_tails")
SMALL = drawn("large counts", 3, 0.6, 0, (150, 100), 0.3)


def with_values(values):
    return SMALL.set_column(2, "value", pa.array(values))


@pytest.fixture(scope="module")
def advised():
    return streamppm.estimate(SMALL, task="predict")


@pytest.mark.parametrize("kind", ["amounts", "small counts"])
def test_k_and_every_scale_are_recovered(kind):
    result = streamppm.estimate(drawn(kind, 5, 0.7, 0, (600, 500), 0.2), task="predict")
    advice = result.advice
    assert (advice.likelihood, advice.model, codes(result)) == ("lognormal", "popularity", [])
    assert advice.k == pytest.approx(5, abs=kind != "amounts")
    assert scales(advice.priors) == pytest.approx(SDS, rel=0.15)
    exposure = result.to_dict()["models"]["popularity"]
    assert [exposure[side]["log_sd"] for side in ("activity", "popularity")] == pytest.approx(
        [0.7, 0.7], abs=0.1
    )


def test_simulate_draws_the_model_that_it_is_told(tmp_path):
    log = tmp_path / "log.parquet"
    outcome(f"simulate {log} --likelihood lognormal -k 4 --shape 400x300 --theta 0.3")
    priors = streamppm.estimate(log, likelihood="lognormal").advice.priors
    assert priors.k == 4 and priors.log_mean == pytest.approx(4, abs=0.2)
    assert scales(priors) == pytest.approx([1, 0.7, 0.8, 0.5], rel=0.2)
    assert outcome(f"simulate {log}.csv --likelihood lognormal --prior F")["status"] == 2


@pytest.mark.parametrize("zeros", [True, False])
def test_counts_from_gamma_priors_keep_them(zeros):
    cells = drawn_from_gamma("F", 20, users=300, items=200, theta=0.3, log_zeros=zeros)
    result = streamppm.estimate(pa.table(cells, ["user", "item", "value"]), task="predict")
    assert (result.advice.likelihood, result.advice.k_source) == ("poisson", "estimate")
    assert "prior_misfit" not in codes(result)


def test_amounts_with_no_tail_stay_gaussian():
    result = streamppm.estimate(with_values(np.log(SMALL["value"]) + 20.5), task="predict")
    assert result.advice.likelihood == "gaussian" and "prior_misfit" not in codes(result)


def test_where_nothing_passes_the_headline_says_so(advised):
    values = SMALL["value"].to_numpy()
    result = streamppm.estimate(with_values(np.where(values % 5, 1, 1000 + values)), task="predict")
    assert str(result).startswith("No priors that were tried pass the check.")
    assert "<h1>No priors" in result.to_html() and "prior_misfit" in codes(result)
    assert str(advised).startswith("These counts show")


def test_the_page_draws_the_log_over_its_replicates(advised):
    page = html.unescape(advised.to_html())
    assert "The log over its replicates" in page and "spread of totals by item" in page
    log, replicates = advised.advice.check.curves
    assert np.mean((replicates.min(axis=0) <= log) & (log <= replicates.max(axis=0))) > 0.9


def test_states_and_any_order_of_rows_give_the_same(advised, tmp_path):
    shuffled = SMALL.take(np.random.default_rng(0).permutation(len(SMALL)))
    for name, part in {"a": shuffled.slice(0, 2000), "b": shuffled.slice(2000)}.items():
        streamppm.update(tmp_path / name, part, task="rank")
    merged = streamppm.merge(tmp_path / "both", tmp_path / "a", tmp_path / "b", task="predict")
    assert merged.advice.likelihood == "lognormal"
    assert_same(merged, advised)
    assert streamppm.history(tmp_path / "both")[-1]["advice"]["priors"]["family"] == "lognormal"


@pytest.mark.parametrize("whole", [True, False])
def test_zeros_are_values_too_small_to_write(whole):
    exact = SMALL["value"].to_numpy() / 20.1
    values = np.floor(exact) if whole else exact * (exact > 1)
    result = streamppm.estimate(with_values(values), likelihood="lognormal")
    [zeros] = (each for each in result.check if each.statistic == "zeros")
    assert zeros.predicted == pytest.approx(np.mean(values == 0), abs=0.05) and zeros.log > 0.2


def test_what_it_cannot_describe_is_explained():
    negative = streamppm.estimate(
        with_values(SMALL["value"].to_numpy() - 9), likelihood="lognormal"
    )
    assert negative.advice is None and "no logarithm" in negative.warnings[0].message
    without = streamppm.estimate(SMALL, likelihood="lognormal", spectrum=False)
    assert without.advice is None and "panel" in without.warnings[0].message
    with refused("--model original takes absent cells for zeros"):
        streamppm.estimate(SMALL, likelihood="lognormal", model="original")


def test_a_library_without_long_tails_gets_its_own_model(tmp_path):
    pq.write_table(with_values(SMALL["value"].to_numpy() / 7), log := tmp_path / "log.parquet")
    assert "regParam" in outcome(f"estimate {log} --task predict --export spark")["out"]
    streamppm.update(tmp_path / "state", log, task="predict")
    assert "regParam" in outcome(f"estimate {tmp_path}/state --export spark")["out"]
    for library in ("pymc", "numpyro"):
        assert "user_effects" in (code := outcome(f"estimate {log} --export {library}")["out"])
        assert compile(code, library, "exec")


@needs_real_logs
@pytest.mark.parametrize("name", ["Last.fm", "Steam", "10x", "a month of it"])
def test_real_counts_pass_and_their_twins_resemble_them(name):
    result = streamppm.estimate(cells := logs.cells_of(REAL_LOGS, name), task="predict")
    assert result.advice.likelihood == "lognormal" and "prior_misfit" not in codes(result)
    assert np.all(np.array(twins.gaps(cells, result, 0)) <= [0.3, 1.5, 0.01])
