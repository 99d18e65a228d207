import html
import re
import time

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.commands import vacuum
from vacuum.outcome import outcome_of
from vacuum.status.report import Life, ended_lives, render_report


def ad(job, start, end, **attributes):
    attributes |= {"VacuumMachineType": '"atlas"', "GlobalJobId": f'"host#{job}"', "RequestCpus": 2}
    attributes |= {"JobStartDate": start, "EnteredCurrentStatus": end}
    return "".join(f"{name} = {value}\n" for name, value in attributes.items()) + "*** Offset = 0\n"


def rows(page):
    return [re.split("<td[^>]*>", line)[1:] for line in page.splitlines() if line.startswith("<tr><td")]


def test_the_report_counts_each_machine_once_and_only_within_its_days(tmp_path):
    now, copy = int(time.time()), {"RoutedFromJobId": '"1.0"'}
    done = ad(2, now - 7200, now - 3600, ChirpShutdownCode=200, ChirpShutdownMessage='"Done"', **copy)
    (tmp_path / "history.20260101T000000").write_text(ad(9, now - 10**6, now - 10**5, **copy) + done)
    (tmp_path / "history").write_text(
        done
        + ad(1, now - 7200, now - 3600)
        + ad(3, 0, now - 60, **copy)
        + ad(4, now - 1860, now - 60, **copy)
    )
    vacuum("report", "--history", tmp_path / "history", "--days", 1, "-o", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert rows(page) == [["atlas", "3.0", "0", "1", "0", "0", "0", "1"], ["atlas", "1", "200 Done"]]
    assert page.count("<svg") == 1


def test_a_machine_whose_message_did_not_arrive_counts_by_its_exit_code(tmp_path):
    now, code = int(time.time()), "ChirpShutdownCode ?: ExitCode * 100"
    (tmp_path / "history").write_text(
        ad(2, now - 60, now, RoutedFromJobId='"1.0"', ExitCode=3, ShutdownCode=code)
    )
    assert [life.code for life in ended_lives(tmp_path / "history", 0)] == [300]


@settings(max_examples=8)
@given(st.text(max_size=10).map(lambda text: f"<script>&amp;{text}"))
def test_a_message_stays_text(message):
    page = render_report([Life("a", 100, 200, 1, 600, message), Life("<b>$x^$", 100, 200)], 0, 1000)
    assert "<script>" not in page
    assert "<b>" not in page
    assert html.unescape(rows(page)[-1][2]) == str(outcome_of(600, message))
