"""However a config is saved or spaced, it means the same; whatever it holds, it gets a verdict."""

import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vacuum.config.load import load_config
from vacuum.config.resolve import MACHINETYPE_KEYS

KEYS = {
    "machine_model": "process",
    "user_data": "https://example.org/a;b?c=d",
    "backoff_seconds": "600",
    "user_data_option_site": "Zürich: l'été = 1",
}
CLEAN = "[machinetype atlas]\n" + "".join(f"{key} = {value}\n" for key, value in KEYS.items())

spaces = st.text(" \t\xa0", max_size=2)
cases = st.sampled_from([str.lower, str.upper, str.title])


def load(content):
    with tempfile.TemporaryDirectory() as directory:
        (path := Path(directory, "a.conf")).write_bytes(content)
        return load_config(path)


@st.composite
def retyped(draw):
    lines = []
    for number, (key, value) in enumerate(draw(st.permutations(list(KEYS.items())))):
        if not number or draw(st.booleans()):
            lines.append(f"[{draw(spaces)}{draw(cases)('machinetype atlas')}{draw(spaces)}]{draw(spaces)}")
        sign = draw(st.sampled_from("=:"))
        lines.append(f"{draw(cases)(key)}{draw(spaces)}{sign}{draw(spaces)}{value}{draw(spaces)}")
        lines += draw(st.lists(st.sampled_from(["", "  ", "# größer", "; note"]), max_size=2))
    text = draw(st.sampled_from(["\n", "\r\n", "\r"])).join(lines)
    return text.encode(draw(st.sampled_from(["utf-8", "utf-8-sig"])))


@given(retyped())
def test_a_retyped_config_means_the_same(content):
    config = load(content)
    assert (config.problems, config.machinetypes) == ([], load(CLEAN.encode()).machinetypes)


@settings(max_examples=400)
@given(
    st.sampled_from(sorted(MACHINETYPE_KEYS)),
    st.text(max_size=20)
    | st.sampled_from(["nan", "inf", "1e999", "-1", "9" * 5000, "http://[", "~", "a" * 300]),
)
def test_any_value_is_taken_or_refused_with_its_place(key, value):
    config = load(f"{CLEAN}{key} = {value}\n".encode())
    assert "atlas" in config.machinetypes or config.errors[0].place.line


@pytest.mark.parametrize(
    ("line", "severity", "words"),
    [
        ("accounting_fqan = /atlas  # checked", "error", "a comment after a value starts with"),
        ("user_data_option_queue = long # checked", "warning", "a comment after a value starts with"),
        ("demand_url = example.org/demand", "error", "must be an http"),
        ("demand_constraint = Site ==", "error", "not a ClassAd expression"),
    ],
)
def test_a_value_that_would_be_misread_gets_a_message(line, severity, words):
    (problem,) = load(f"{CLEAN}{line}\n".encode()).problems
    assert (problem.severity, problem.place.line, words in problem.message) == (severity, 6, True)
