import pytest

from vacuum.times import seconds_in


@pytest.mark.parametrize(
    ("span", "seconds"),
    [
        ("1H 30m", 5400),
        ("1.5 days", 129600),
        ("36:00:05", 129605),
        ("90", 0),
        ("1:30", 0),
        ("9" * 400 + "h", 0),
    ],
)
def test_a_span_needs_its_unit(span, seconds):
    assert seconds_in(span) == seconds
