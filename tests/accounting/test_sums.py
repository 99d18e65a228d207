"""Which ads count, and for how much."""

import time

import pytest

from tests.accounting.histories import MARCH, copy, job_id, ordinary, source

END = MARCH + 86400
ON_NO_NODE = dict.fromkeys(
    ("LastRemoteHost", "MachineAttrApelSpecs0", "CpusProvisioned", "MemoryProvisioned")
)
SLURM = ON_NO_NODE | {
    "JobUniverse": 9,
    "GridResource": '"batch slurm vac@login.example.net:2222"',
    "CumulativeRemoteUserCpu": 0.0,
    "ChirpGuestCpuSeconds": None,
}


def test_a_routed_machine_gives_one_record_with_vacs_fields(site):
    assert site.publish(source(1), copy(1, CpusProvisioned=8, MemoryProvisioned=16384)) == [
        {
            "Site": "EXAMPLE-SITE",
            "SubmitHost": "vac01.example.org/vac-node1.example.org",
            "LocalJobId": job_id(1),
            "LocalUserId": "node1.example.org",
            "Queue": "atlas",
            "GlobalUserName": "/DC=org/DC=example/DC=vac01",
            "FQAN": "/atlas/uk/Role=pilot/Capability=NULL",
            "WallDuration": 600,
            "CpuDuration": 500,
            "Processors": 8,
            "NodeCount": 1,
            "InfrastructureDescription": "APEL-VAC",
            "InfrastructureType": "grid",
            "StartTime": END - 600,
            "EndTime": END,
            "MemoryReal": 16 * 2**20,
            "MemoryVirtual": 16 * 2**20,
            "ServiceLevelType": "HEPscore23",
            "ServiceLevel": 12.5,
        }
    ]


@pytest.mark.parametrize(
    "ad",
    [
        source(1, RoutedToJobId=None),
        source(1, RoutedToJobId="undefined", Managed=None, Requirements="true"),
        source(1, RoutedToJobId=None, Managed=None),
        source(1, RoutedToJobId=None, routedtojobid='"1.0"', LastRemoteHost='"node1"'),
        copy(1, JobStartDate=None, JobStatus=3),
        copy(1, cpu=0, NumJobStarts=0, JobCurrentStartExecutingDate=None),
        copy(1, JobStartDate=None, JobStatus=3, **SLURM),
        ordinary(1),
    ],
)
def test_sources_jobs_that_never_ran_and_other_peoples_jobs_give_nothing(site, ad):
    assert site.publish(ad) == []


@pytest.mark.parametrize(
    ("changes", "wall", "cpu"),
    [
        ({"JobStatus": 3, "CompletionDate": 0}, 600, 500),
        ({"JobStatus": 3, "CompletionDate": "undefined"}, 600, 500),
        ({"EnteredCurrentStatus": END + 999}, 600, 500),
        ({"ChirpGuestCpuSeconds": 590.6, "RemoteUserCpu": 2.0, "CumulativeRemoteUserCpu": 2.0}, 600, 591),
        ({"ChirpGuestCpuSeconds": 480, "RemoteSysCpu": 7.0, "CumulativeRemoteSysCpu": 7.0}, 600, 507),
        ({"LastRemoteWallClockTime": 200.0, "RemoteUserCpu": 100.0, "ChirpGuestCpuSeconds": None}, 600, 500),
        ({"LastRemoteWallClockTime": 200.0, "RemoteUserCpu": 100.0, "ChirpGuestCpuSeconds": 150}, 600, 550),
        ({"RemoteWallClockTime": 0.0, "LastJobLeaseRenewal": END - 50, "JobStatus": 3}, 550, 500),
        ({"RemoteWallClockTime": "6.0E+02", "ChirpGuestCpuSeconds": "RemoteUserCpu * 2"}, 600, 1000),
        ({"RemoteWallClockTime": None, "remotewallclocktime": 777}, 777, 500),
        ({"RemoteWallClockTime": 23.0, "LastRemoteWallClockTime": 23.0, "NumJobStarts": 0}, 600, 500),
        ({"RemoteWallClockTime": 90.0, "LastJobLeaseRenewal": END - 510, "JobStatus": 3}, 90, 500),
        ({"RemoteWallClockTime": 90.0, "JobCurrentStartDate": END - 40}, 90, 500),
        ({"RemoteWallClockTime": None, "LastJobLeaseRenewal": END - 50, "JobStatus": 3}, 550, 500),
        ({"RoutedFromJobId": None}, 600, 500),
    ],
)
def test_wall_and_cpu_time(site, changes, wall, cpu):
    (record,) = site.publish(copy(1, **changes))
    assert (record["WallDuration"], record["CpuDuration"], record["EndTime"]) == (wall, cpu, END)


def test_an_ad_that_the_schedd_wrote_twice_counts_once(site):
    site.publish(copy(1), copy(1))
    site.history.rotate()
    (sync,) = site.publish(copy(1, EnteredCurrentStatus=END + 5, CompletionDate=0), table="sync")
    assert (len(site.server.received["jobs"]), sync["NumberOfJobs"]) == (1, 1)


def test_requests_that_are_expressions_are_evaluated(site):
    requests = {"RequestCpus": "ifThenElse(JobPrio == 0, 4, 1)", "RequestMemory": "RequestCpus * 1000"}
    (record,) = site.publish(copy(1, CpusProvisioned=None, MemoryProvisioned=None, **requests))
    assert (record["Processors"], record["MemoryReal"]) == (4, 4000 * 1024)


def test_a_machine_on_another_batch_system_counts_with_the_sites_benchmark(site):
    site.configure(hs06_per_processor=9, apel_remote_machines=True)
    unseen = dict.fromkeys(("JobStartDate", "JobCurrentStartDate"))
    records = site.publish(source(1), copy(1, **SLURM), copy(2, **SLURM | unseen))
    fields = ("LocalUserId", "StartTime", "WallDuration", "CpuDuration", "ServiceLevel")
    assert [[r[f] for f in fields] for r in records] == [["login.example.net", END - 600, 600, 500, 9]] * 2


def test_by_default_such_machines_are_left_to_that_systems_accounting(site):
    assert [record["LocalJobId"] for record in site.publish(copy(1, **SLURM), copy(2))] == [job_id(2)]


@pytest.mark.parametrize(
    ("specs", "scaling", "expected"),
    [
        ("[ hepspec = 10.12345 ]", 2, ("HEPSPEC", 10.123)),
        ("[ SI2K = 2500; HEPSCORE23 = 24 / 2 ]", None, ("HEPscore23", 12)),
        ("undefined", None, ("HEPscore23", 20)),
        (None, 1.5, ("HEPscore23", 30)),
    ],
)
def test_the_benchmark_is_the_nodes_or_else_the_sites(site, specs, scaling, expected):
    site.configure(hepscore23_per_processor=20, hs06_per_processor=18)
    (record,) = site.publish(copy(1, MachineAttrApelSpecs0=specs, MachineAttrApelScaling0=scaling))
    assert (record["ServiceLevelType"], record["ServiceLevel"]) == expected


def test_a_job_with_no_benchmark_waits_for_one_even_after_its_history_has_gone(site):
    site.history.append(copy(1, MachineAttrApelSpecs0=None), copy(2))
    assert "1 jobs wait in the ledger, as their nodes gave no benchmark" in site.apel(status=1).stderr
    rotated = site.history.rotate()
    site.history.append(source(2))
    site.apel(status=1)
    rotated.unlink()
    site.configure(hs06_per_processor=9)
    assert [record["ServiceLevel"] for record in site.publish()] == [9, 12.5]


def test_the_config_gives_an_fqan_that_the_ad_lacks(site):
    site.configure("[machinetype atlas]\nroot_image = x\naccounting_fqan = /atlas\n[machinetype broken]\n")
    assert site.publish(copy(1, VacuumFQAN=None))[0]["FQAN"] == "/atlas"


def test_ordinary_jobs_are_mapped_to_vos(site):
    rules = "group_cms.*=cms, B*=/belle/Role=production\n  https://iam.example/*=dune"
    site.configure(apel_ordinary_jobs=True, apel_vos=rules)
    records = site.publish(
        ordinary(1, AccountingGroup='"group_CMS.alice"'),
        ordinary(2, Owner='"bob"'),
        ordinary(3, Owner='"bob"', x509UserProxyFirstFQAN='"/lhcb"', x509userproxysubject='"/CN=Pilot"'),
        ordinary(4, orig_AuthTokenIssuer='"https://iam.example/"', orig_AuthTokenSubject='"1f0e"'),
        ordinary(5),
        ordinary(6, JobUniverse=7, LastRemoteHost=None),
        ordinary(7, RoutedToJobId='"1.0"', LastRemoteHost=None),
        ordinary(8, **SLURM),
    )
    assert [
        (r["LocalUserId"], r.get("FQAN"), r.get("GlobalUserName"), r["InfrastructureType"]) for r in records
    ] == [
        ("alice", "/cms", None, "grid"),
        ("bob", "/belle/Role=production", None, "grid"),
        ("bob", "/lhcb", "/CN=Pilot", "grid"),
        ("alice", "/dune", "1f0e", "grid"),
        ("alice", None, None, "local"),
    ]


def test_months_are_utc(site, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "NZST-12")
        time.tzset()
        rows = site.publish(copy(1, end=MARCH - 1), copy(2, end=MARCH), copy(3, end=MARCH + 1), table="sync")
    time.tzset()
    assert [(row["Month"], row["NumberOfJobs"]) for row in rows] == [(2, 1), (3, 2)]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"GlobalJobId": None}, "it has no GlobalJobId"),
        ({"GlobalJobId": f'"{"é" * 40}"'}, "its GlobalJobId is too long"),
        ({"RemoteWallClockTime": -5}, "RemoteWallClockTime is -5, outside"),
        (
            {"RemoteWallClockTime": None, "LastJobLeaseRenewal": None},
            "it started, but has no RemoteWallClockTime",
        ),
        ({"RemoteUserCpu": 'real("NaN")'}, "RemoteUserCpu is nan, outside"),
        ({"RemoteUserCpu": "1e12"}, "RemoteUserCpu is 1e+12, outside"),
        ({"RemoteUserCpu": '"many"'}, "RemoteUserCpu has a value of the wrong type"),
        ({"RemoteUserCpu": "1 / 0"}, "RemoteUserCpu has a value of the wrong type"),
        ({"VacuumFQAN": '"unfinished'}, "VacuumFQAN cannot be parsed"),
        ({"VacuumFQAN": ""}, "VacuumFQAN cannot be parsed"),
        ({"MemoryProvisioned": 2**22}, "its CPU time or its memory is too large"),
        ({"JobStartDate": END + 9}, "it ended 9 s before it started"),
        ({"CompletionDate": 2**31 - 1}, "it ends more than two days from now"),
        ({"CompletionDate": 0, "EnteredCurrentStatus": None}, "it has neither CompletionDate"),
        ({"MachineAttrApelSpecs0": '[ HEPSPEC = "ten" ]'}, "its node's HEPSPEC score is 'ten'"),
        ({"MachineAttrApelSpecs0": "[ HEPscore = 12 ]"}, "its node's ApelSpecs has no benchmark that APEL"),
        ({"Environment": f'"{"x" * 9 * 2**20}"'}, "it is larger than the limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_ad_is_set_aside_with_its_cause(site, changes, cause):
    site.history.append(copy(1), copy(2, **changes), copy(3))
    assert cause in site.apel().stderr
    assert not site.apel("--rescan").stderr
    assert [record["LocalJobId"] for record in site.publish()] == [job_id(1), job_id(3)]
    (kept,) = (site.state / "set-aside").iterdir()
    assert cause in kept.read_text().partition("\n")[0]
    assert cause in site.apel("check", status=1).stderr


def test_a_mended_ad_can_be_handed_in(site):
    site.publish(copy(1, RemoteWallClockTime=-600))
    (kept,) = (site.state / "set-aside").iterdir()
    kept.write_text(kept.read_text().replace("= -600", "= 600"))
    site.apel("--per-job-dir", kept.parent)
    assert [record["WallDuration"] for record in site.publish()] == [600]
    site.apel("check")
