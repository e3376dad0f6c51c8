import base64
import re
from dataclasses import replace
from html.parser import HTMLParser
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pyarrow as pa
import pytest
from known_logs import drawn, estimated
from matplotlib.figure import Figure
from oracle import codes
from scipy import stats
from timed_logs import clicks

import streamppm
from streamppm.predictive.priors import GammaPrior, GaussianPrior
from streamppm.report.html import plots, plots_history, plots_k, plots_trend
from streamppm.report.result import Result

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")


class Document(HTMLParser):
    def __init__(self, markup):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(markup)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def result_of(cells, **options):
    return Result.of(estimated(cells, spectrum=True, **options), "log.csv")


def cells_of(*rows):
    user, item, value = np.array(rows, float).T
    return user.astype(np.int64), item.astype(np.int64), value.copy()


def lines_of(plot):
    axes = Figure(layout="constrained").add_subplot()
    plot.draw(axes)
    return {line.get_label(): line.get_xydata() for line in axes.lines}


@pytest.fixture(scope="module")
def counts():
    return drawn("F", users=400, items=300, theta=0.3)


def test_the_page_leads_with_the_advice_and_needs_nothing_else(counts):
    result = result_of(counts)
    markup = result.to_html()
    document = Document(markup)
    assert markup.index(f"Use K = {result.advice.k} ") < markup.index("<img")
    assert document.tags.count("img") == 7
    assert "script" not in document.tags
    assert "url(" not in markup
    assert all(link.startswith("data:") for link in document.links)
    for link in document.links[1:]:
        assert ElementTree.fromstring(base64.b64decode(link.split(",")[1])).tag.endswith("svg")

    with matplotlib.rc_context({"text.usetex": True, "axes.facecolor": "black"}):
        assert result.to_html() == markup
        assert matplotlib.rcParams["axes.facecolor"] == "black"


def test_names_stay_text_and_styles_stay_inside_the_fragment():
    name = '</title><script>alert(1)</script> $\\frac$ `a` & "b"'
    log = pa.table({name: [1], "item": [1], "rating": [3]})
    result = replace(streamppm.estimate(log, user=name), source=name + "\udcff")
    document = Document(result.to_html().encode().decode())
    assert "script" not in document.tags
    assert document.text.count(name) == 4

    markup = result._repr_html_()
    assert not {"html", "body", "title"} & set(Document(markup).tags)
    selectors = re.findall(r"([^{}]+)\{", re.search("<style>(.*)</style>", markup, re.S)[1])
    assert all(each.strip().startswith((".streamppm", "@media")) for each in selectors)


AWKWARD = {
    "one row": lambda log: result_of(cells_of((1, 1, 3))),
    "one user": lambda log: result_of(cells_of((1, 1, 3), (1, 2, 40), (1, 3, 5))),
    "all zeros": lambda log: result_of((*log[:2], 0 * log[2])),
    "negative ratings": lambda log: result_of((*log[:2], log[2] - 30.5)),
    "huge values": lambda log: result_of((*log[:2], log[2] * 1e60)),
    "tiny values": lambda log: result_of((*log[:2], log[2] * 1e-60)),
    "a sample": lambda log: result_of(log, max_users=100),
    "a given noise": lambda log: result_of(log, noise_sd=5, theta=1e-9),
    "a vast shape": lambda log: result_of(log, shape=(10**12, 10**12), model="original", k=1),
    "no interaction": lambda log: result_of(drawn("G", users=50, items=50), k=3),
}


@pytest.mark.parametrize("case", AWKWARD)
def test_an_awkward_result_shows_every_warning_and_no_undefined_number(case, counts):
    result = AWKWARD[case](counts)
    document = Document(result.to_html())
    plots = 4 if "Lognormal" in document.text else 6
    assert document.tags.count("figure") == (
        3 if "Use ALS" in document.text else plots + bool(result.check)
    )
    assert ("No advice" in document.text) == (result.advice is None)
    assert not re.search(r"\b(nan|inf|None)\b", document.text)
    assert ("no factors" in document.text) >= ("no_factors" in codes(result))
    warnings = [each for each in result.warnings if each.code != "no_factors"]
    for note in [*warnings, *(m.reason for m in result.models.values() if m.reason)]:
        assert note.message.replace("`", "") in document.text


def test_a_state_shows_k_over_time(tmp_path, counts):
    log = pa.table(counts, ["user", "item", "value"])
    parts = (log.slice(0, 1), log.slice(1, 20_000), log.slice(20_001))
    results = [streamppm.update(tmp_path / "state", part) for part in parts]
    assert plots_history.over_time(results[0].history).draw is None
    drawn_ks = lines_of(plots_history.over_time(results[-1].history))["observed"][:, 1]
    assert np.isnan(drawn_ks[0])
    advised = lines_of(plots_history.advice_over_time(results[-1].history))["K"][1:, 1]
    assert list(advised) == [result.advice.k for result in results[1:]]
    assert list(drawn_ks[1:]) == [result.models["observed"].k for result in results[1:]]

    history = tuple(results[-1].history[n % 3] | {"update": n + 1} for n in range(1000))
    markup = replace(results[-1], history=history).to_html()
    assert Document(markup).tags.count("img") == 9
    assert len(markup) < 1e6


def test_the_spectrum_is_drawn_with_its_count_marked():
    result = result_of(drawn("F", 5, users=800, items=400, theta=0.3))
    lines = lines_of(plots_k.spectrum(result))
    assert list(lines["held out"][:, 1]) == result.spectrum.held_out[:20]
    directions = result.spectrum.k - 1  # the biases are not among them
    assert lines[f"count: {directions}"][0, 0] == directions + 0.5 == pytest.approx(5, abs=0.5)


def test_the_curve_of_k_and_its_pole_match_the_estimates_at_those_thetas(counts):
    lines = lines_of(plots_k.against_theta(result_of(counts)))
    for theta, k in lines["independent"][::40]:
        expected = estimated(counts, theta=theta).models["independent"].k
        assert k == pytest.approx(expected or np.nan, nan_ok=True)
    pole = lines["pole θ₀"][0, 0]
    assert abs(estimated(counts, theta=pole * (1 + 1e-9)).models["dependent"].raw_k) > 1e5


def test_the_variance_is_split_as_the_prior_splits_it():
    parts = plots.variance_parts(estimated(drawn("F", users=2000, items=2000, theta=0.1)))
    truth = {"users": 25, "items": 250, "interaction": 250, "noise": 25}
    assert parts == pytest.approx(truth, rel=0.2)


def test_activity_is_the_share_of_ids_with_so_many_cells(counts):
    cells, shares = lines_of(plots.activity(result_of(counts)))["items"].T
    per_item = np.unique(counts[1], return_counts=True)[1]
    assert shares == pytest.approx([(per_item >= each).mean() for each in cells])


def test_densities_match_scipy():
    x = np.geomspace(1e-3, 20, 30)
    assert GammaPrior.with_shape(0.1, 2).log_density(x) == pytest.approx(
        stats.gamma.logpdf(x, 0.1, scale=0.5)
    )
    assert GaussianPrior(1, 4, 0).log_density(x) == pytest.approx(stats.norm.logpdf(x, 1, 2))


@pytest.mark.parametrize("life", [8, None])
def test_the_gain_is_plotted_with_the_chosen_half_life_marked(life):
    result = streamppm.estimate(clicks(1000, life, items=30, users=900, days=50))
    plot, chosen = plots_trend.gain_by_half_life(result.trend), result.trend.half_life_days
    assert plot.title in Document(result.to_html()).text
    lines = lines_of(plot)
    curve, marks = (
        lines["gain"],
        [line[0, 0] for name, line in lines.items() if "half-life" in name],
    )
    assert marks == ([curve[curve[:, 1].argmax(), 0]] if life else []) == [chosen] * bool(life)
