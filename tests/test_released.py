"""What release 0.1.0 printed and saved still holds. Never record these files again."""

import json
import re

import pytest
from oracle import close_to
from released import COMMANDS, FIXTURES, outcome, outcomes

import streamppm

RELEASED = FIXTURES / "released"
RECORDED = [json.loads(line) for line in (RELEASED / "outputs.jsonl").read_text().splitlines()]
MODELS = json.loads((RELEASED / "predictions.json").read_text())
# The reference lets wording and advice improve, and with them what `fit` and `verify` start from.
MAY_IMPROVE = re.compile(r"version|time|message|advice|warnings|trials|verdict")
STARTING_POINT = re.compile(f"{MAY_IMPROVE.pattern}|k|priors")


@pytest.fixture(scope="module")
def printed(tmp_path_factory):
    return dict(zip(COMMANDS, outcomes(tmp_path_factory.mktemp("released")), strict=True))


def assert_kept(now, then, may_improve, path=""):
    """Every key is still there, with its value. Keys may be added."""
    if isinstance(then, dict):
        assert then.keys() <= now.keys(), path
        for key in then:
            if not may_improve.fullmatch(key) or path == ".options":
                assert_kept(now[key], then[key], may_improve, f"{path}.{key}")
            elif isinstance(then[key], dict):
                assert then[key].keys() <= now[key].keys(), path
    elif isinstance(then, list):
        for ours, theirs in zip(now, then, strict=True):
            assert_kept(ours, theirs, may_improve, path)
    else:
        assert now == close_to(then, 1e-9), path


@pytest.mark.xdist_group("released")
@pytest.mark.parametrize("then", RECORDED, ids=lambda then: then["command"])
def test_a_command_gives_what_it_gave(then, printed):
    now = printed[then["command"]]
    if then["status"] and "--json" in then["command"]:  # stdout was empty, and now has the error
        now = now | {"out": "" if now["out"]["error"]["message"] else None}
    assert (now["status"], type(now["out"]), bool(now["out"])) == (
        then["status"],
        type(then["out"]),
        bool(then["out"]),
    )
    if isinstance(then["out"], dict):
        from_advice = then["command"].startswith("fit") and " -k " not in then["command"]
        assert_kept(now["out"], then["out"], STARTING_POINT if from_advice else MAY_IMPROVE)


@pytest.mark.parametrize(
    "then",
    [each for each in RECORDED if re.match(r"estimate (ratings|plays)\S* --json", each["command"])],
    ids=lambda then: then["command"],
)
def test_no_spectrum_gives_the_advice_that_was_given(then, monkeypatch):
    monkeypatch.chdir(RELEASED)
    now = outcome(f"{then['command']} --no-spectrum")["out"]
    assert_kept(now["advice"], then["out"]["advice"], re.compile("why"))


@pytest.mark.parametrize(
    ("command", "flags"), json.loads((RELEASED / "flags.json").read_text()).items()
)
def test_a_command_keeps_its_flags(command, flags):
    assert set(flags) <= set(re.findall(r"-[-\w]+", outcome(f"{command} --help")["out"]))


@pytest.mark.parametrize("method", MODELS)
def test_a_saved_model_gives_what_it_gave(method):
    model, then = streamppm.load_model(RELEASED / "models" / method), MODELS[method]
    assert model.predict(then["users"], then["items"]) == pytest.approx(then["predictions"])
    assert model.recommend(then["users"][0], 5) == then["recommended"]
    assert (model.method, model.to_dict()) == (method, then["description"])
