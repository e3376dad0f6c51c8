"""What differs on Windows, as far as it can be tried anywhere."""

import io
import sys

import pytest
from oracle import refused, text_of
from states import ROWS

import streamppm
from streamppm.cli.output import spell_out_missing_symbols
from streamppm.report.next_step import quoted_for_windows


@pytest.mark.parametrize(("encoding", "times"), [("ascii", "x"), ("cp1252", "×")])
def test_symbols_that_an_encoding_lacks_are_spelled_out(encoding, times, log, monkeypatch):
    streams = {name: io.TextIOWrapper(io.BytesIO(), encoding) for name in ("stdout", "stderr")}
    report = f"{streamppm.estimate(log)!r} θ 日"
    for name, stream in streams.items():
        monkeypatch.setattr(sys, name, stream)
    spell_out_missing_symbols()
    for stream in streams.values():
        print(report, file=stream, flush=True)
        text = stream.buffer.getvalue().decode(encoding)
        assert all(each in text for each in ("K^", "theta", f"users {times} "))
        assert "?" not in text and text.count("\\") == text.count("\\u65e5") == 1


def test_a_drive_is_no_protocol(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "C:").mkdir()
    (tmp_path / "C:" / "a.csv").write_text(text_of(ROWS[:50]))
    assert streamppm.update("C://state", "C://a.csv", spectrum=False).log.rows == 50


def test_a_merge_may_follow_one_that_could_not_remove_its_lock(state, log, tmp_path):
    streamppm.update(state, log, spectrum=False)
    (out := tmp_path / "out").mkdir()
    (out / "streamppm.lock").touch()
    assert streamppm.merge(out, state).log.rows == 600
    (out / "manifest.json").unlink()
    with refused("manifest.json is missing"):
        streamppm.merge(out, state)
    assert list(out.glob("users-*"))


def test_words_are_quoted_as_cmd_takes_them():
    words = ["C:\\logs\\a.csv", "a>0", "C:\\my logs\\", "\"a b\" = 'c'"]
    expected = ["C:\\logs\\a.csv", '"a>0"', '"C:\\my logs\\\\"', '"""a b"" = \'c\'"']
    assert list(map(quoted_for_windows, words)) == expected
