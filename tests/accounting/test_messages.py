"""Every kind of message, held against what APEL demands of it."""

import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.accounting.apel import parse
from tests.accounting.histories import MARCH, copy, job_id
from vacuum.accounting.records import HEADERS, SYNC, Job, Series, family, formatter, messages
from vacuum.accounting.summaries import Total, summary_records, sync_records

APRIL = MARCH + 31 * 86400
SLOW = {"MachineAttrApelSpecs0": "[ HEPscore23 = 10 ]"}
OLD = {"MachineAttrApelSpecs0": "[ Si2k = 2000 ]"}


def columns(rows, fields):
    return [tuple(row.get(field) for field in fields.split()) for row in rows]


def test_job_records_v04_hold_the_same_as_v03(site):
    older = site.publish(copy(1))
    site.configure(apel_records="jobs-v0.4")
    assert (
        "ServiceLevel: {HEPscore23: 12.5}\n"
        in site.apel("republish", "--from=2026-03-01", "--dry-run").stdout
    )
    site.apel("republish", "--from=2026-03-01")
    site.publish()
    assert site.server.received["jobs"] == older * 2


@pytest.mark.parametrize("kind", ["summaries-v0.2", "summaries-v0.4"])
def test_a_summary_holds_the_whole_month_so_far(site, kind):
    site.configure(apel_records=kind)
    site.publish(copy(1, end=MARCH + 900), copy(2, end=APRIL))
    # Another machine type and another capability, but the same key.
    alike = {"VacuumMachineType": '"b"', "VacuumFQAN": '"/atlas/uk/Role=Pilot"'}
    rows = site.publish(copy(3, end=APRIL - 1, **alike), copy(4, **SLOW), table="summaries")
    assert columns(
        rows, "Month ServiceLevel NumberOfJobs WallDuration CpuDuration EarliestEndTime LatestEndTime"
    ) == [
        (3, 10, 1, 600, 500, MARCH + 86400, MARCH + 86400),
        (3, 12.5, 2, 1200, 1000, MARCH + 900, APRIL - 1),
        (4, 12.5, 1, 600, 500, APRIL, APRIL),
    ]
    assert set(columns(rows, "VO VOGroup VORole")) == {("atlas", "/atlas/uk", "Role=pilot")}
    assert columns(site.server.rows("sync"), "Month NumberOfJobs") == [(3, 3), (4, 1)]
    assert not site.server.received["jobs"]


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("normalised-v0.3", [(None, 3, 600 * 30.5, 500 * 30.5)]),
        ("normalised-v0.4", [("HEPscore23", 2, 600 * 22.5, 500 * 22.5), ("Si2k", 1, 600 * 8, 500 * 8)]),
    ],
)
def test_normalised_summaries_weigh_each_job_by_its_node(site, kind, expected):
    site.configure(apel_records=kind)
    rows = site.publish(copy(1), copy(2, **SLOW), copy(3, **OLD), table="normalised")
    assert (
        columns(rows, "ServiceLevelType NumberOfJobs NormalisedWallDuration NormalisedCpuDuration")
        == expected
    )


def test_a_machine_is_a_cloud_record_or_a_job_and_never_both(site):
    site.publish(copy(1))
    site.configure(apel_records="cloud-v0.4")
    site.publish(copy(2), copy(3, ChirpMachineUUID=None))
    site.apel("republish", "--from=2026-03-01")
    assert columns(
        site.publish(table="cloud"), "VMUUID Status WallDuration CpuDuration Memory Benchmark"
    ) == [
        ("00000000-0000-4000-8000-000000000002", "completed", 600, 500, 2048, 12.5),
        (job_id(3), "completed", 600, 500, 2048, 12.5),
    ]
    assert len(site.server.received["jobs"]) == len(site.server.received["sync"]) == 1
    site.apel("check")


def test_a_month_keeps_the_kind_of_record_that_it_began_with(site):
    site.publish(copy(1))
    site.configure(apel_records="summaries-v0.4")
    assert columns(site.publish(copy(2), copy(3, end=APRIL), table="summaries"), "Month") == [(4,)]
    assert columns(site.server.rows("jobs"), "LocalJobId") == [(job_id(1),), (job_id(2),)]


def test_a_new_site_name_or_score_does_not_send_old_work_under_new_keys(site):
    site.configure(apel_records="summaries-v0.4", hs06_per_processor=9)
    site.publish(copy(1, MachineAttrApelSpecs0=None))
    site.configure(apel_records="summaries-v0.4", hs06_per_processor=11, gocdb_sitename="RENAMED")
    rows = site.publish(copy(2, MachineAttrApelSpecs0=None), table="summaries")
    assert columns(rows, "Site ServiceLevel NumberOfJobs") == [("EXAMPLE-SITE", 9, 1), ("RENAMED", 11, 1)]


def test_a_job_from_a_clock_that_is_ahead_waits_for_its_month(site, monkeypatch):
    site.history.append(copy(1, end=APRIL + 5))
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: APRIL - 5)
        assert "Published 0 jobs" in site.apel().stdout
    assert len(site.publish()) == 1


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ('"/café"', r"/caf\xC3\xA9"),
        ('"/caf\udce9"', r"/caf\xe9"),
        ('"/a%%%b: c"', r"/a%\x25\x25b: c"),
        ('"/a\rSite: OTHER"', r"/a\x0DSite: OTHER"),
        (r'strcat("/a\"b",substr("\\ ",0,1))', '/a"b\\'),
        ('"NULL"', r"\x4EULL"),
    ],
)
def test_odd_text_stays_one_line_of_ascii(site, value, expected):
    assert site.publish(copy(1, VacuumFQAN=value))[0]["FQAN"] == expected


texts = st.text(min_size=1).filter(str.strip) | st.sampled_from(
    ["%%", "None", " null ", "x\n%%\n", "é" * 300]
)


@settings(max_examples=40)
@given(st.lists(texts, min_size=9, max_size=9))
def test_no_text_spoils_a_message_of_any_kind(words):
    series = Series(*words[:6], processors=1, scaling=1, benchmark="HEPSPEC", score=0.001, site=words[6])
    totals = [Total(series, 1, 2, 3, MARCH, MARCH)]
    for kind in HEADERS:
        if kind == SYNC:
            records = sync_records("2026-03", totals)
        elif family(kind) in ("jobs", "cloud"):
            records = [formatter(series, kind)(Job(words[7], MARCH, MARCH, 2, 3, 4, words[8], words[8]))]
        else:
            records = summary_records(kind, "2026-03", totals)
        assert [len(parse(message.encode())[1]) for message in messages(kind, records)] == [1]


@pytest.mark.parametrize(("width", "counts"), [(1, [1000, 1000, 500]), (255, [420] * 5 + [400])])
def test_messages_are_split_by_count_and_by_size(width, counts):
    word = "x" * width
    record = formatter(Series(*[word] * 6, 1, 1, "HEPSPEC", 1, "S"), "jobs-v0.3")(
        Job("j", 1, 1, 1, 1, 1, "", "")
    )
    assert [len(parse(message.encode())[1]) for message in messages("jobs-v0.3", [record] * 2500)] == counts
