import pytest

from vacuum.cli.submit import _duration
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


def test_a_wall_time_may_leave_its_unit_out_only_if_it_is_one_number():
    assert [_duration(text) for text in ("90", "90.5", "1h30m", "1:30:00")] == [90, 90, 5400, 5400]
    for text in ("1h30", "1:30", "1.2.3", ""):
        with pytest.raises(ValueError, match="is not a time"):
            _duration(text)
