import json
import subprocess

import pytest

from tests.support.commands import run, vacuum, wait_for
from tests.transfer import plugins
from tests.transfer.globus_service import (
    DATA_ACCESS,
    HTTPS_TOKEN,
    REMOTE,
    SECRET,
    SITE,
    TOKEN,
    TOKEN_FILE,
    GlobusService,
)
from tests.transfer.plugins import AWKWARD, contents, fill, kinds
from tests.transfer.servers import open_directory

pytestmark = pytest.mark.transfer

URL = f"globus://{REMOTE}"


@pytest.fixture
def globus(tmp_path, monkeypatch):
    with GlobusService(tmp_path / "remote", tmp_path) as service:
        service.credentials = fill(tmp_path / "creds", {"globus.use": TOKEN_FILE})
        for name, value in (service.environment | {"_CONDOR_CREDS": str(service.credentials)}).items():
            monkeypatch.setenv(name, value)
        fill(service.root, {"a": "text"})
        yield service


@pytest.fixture
def plugin(globus, tmp_path):
    def call(pairs, **options):
        result = plugins.call("globus_plugin", tmp_path, pairs, **options)
        assert not any(secret in result.everything for secret in (*globus.tokens, TOKEN, HTTPS_TOKEN, SECRET))
        return result

    return call


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOBUS_SITE_COLLECTION", SITE)
    monkeypatch.setenv("GLOBUS_SITE_ROOT", str(tmp_path))


@pytest.fixture
def staging(site, tmp_path, monkeypatch):
    monkeypatch.setenv("GLOBUS_STAGING", str(area := open_directory(tmp_path / "staging")))
    monkeypatch.setenv("GLOBUS_HAND_OFF", "true")
    return area


@pytest.mark.parametrize("route", ["https", "task"])
def test_files_and_directories_go_both_ways(request, plugin, globus, sandbox, tmp_path, route):
    if route == "task":
        request.getfixturevalue("site")
    files = {name: name for name in AWKWARD} | {"deep/er/file": "1"}
    assert not plugin([(f"{URL}/new/dir", fill(tmp_path / "out", files))], upload=True).errors
    assert contents(globus.root / "new/dir") == files
    names = [*AWKWARD, "deep", "gone"]
    *ads, gone = plugin([(f"{URL}/new/dir/{name}", sandbox / name) for name in names]).ads
    assert contents(sandbox) == files
    assert (ads[0]["TransferTotalBytes"], kinds(gone)) == (len(AWKWARD[0]), ("Specification", None))
    assert len(globus.tasks) == (2 if route == "task" else 0)


def test_a_task_has_checksums_a_deadline_and_no_mail(plugin, globus, site, sandbox):
    (ad,) = plugin([(f"{URL}/a", sandbox / "a")]).ads
    document = globus.tasks[ad["DeveloperData"]["GlobusTask"]]["document"]
    assert document["verify_checksum"] is document["encrypt_data"] is True
    assert [document[f"notify_on_{event}"] for event in ("succeeded", "failed", "inactive")] == [False] * 3
    assert document["deadline"].endswith("+00:00")


def test_a_directory_of_several_pages_needs_few_calls(plugin, globus, sandbox):
    fill(globus.root / "many", {f"{number:05}": "" for number in range(5100)})
    names = [f"{number:05}" for number in range(0, 5100, 17)]
    assert not plugin([(f"{URL}/many/{name}", sandbox / name) for name in names]).errors
    assert sorted(contents(sandbox)) == names
    assert len(globus.calls) == 3


def test_the_talks_urls_find_only_the_owners_collection(plugin, globus, sandbox):
    globus.endpoints[:0] = [globus.endpoint(f"{n}", "if-go-ep", "other@example.org") for n in range(150)]
    _, unknown = plugin(
        [(f"globusonline://{user}:if-go-ep:/a", sandbox / user) for user in ("parag", "x")]
    ).ads
    assert contents(sandbox) == {"parag": "text"}
    assert "x has no collections named if-go-ep" in unknown["TransferError"]


def test_a_client_identity_gets_its_own_tokens_and_consent(plugin, globus, sandbox, tmp_path):
    globus.needs_consent = True
    for secret, errors in (("wrong", 1), (SECRET, 0)):
        fill(tmp_path, {"client.json": json.dumps({"client_id": "client", "client_secret": secret})})
        result = plugin([(f"{URL}/a", sandbox / "a")], GLOBUS_CLIENT_FILE=str(tmp_path / "client.json"))
        assert len(result.errors) == errors
    assert contents(sandbox) == {"a": "text"}


def test_a_packed_copy_needs_only_python(globus, sandbox, tmp_path):
    vacuum("pack", "globus_plugin", tmp_path)
    fill(tmp_path, {"client.json": json.dumps({"client_id": "client", "client_secret": SECRET})})
    bare = ["env", "GLOBUS_CLIENT_FILE=client.json", "/usr/bin/python3.15", "-S"]
    run(*bare, "globus_plugin", f"{URL}/a", sandbox, cwd=tmp_path)
    assert contents(sandbox) == {"a": "text"}


def test_a_url_can_choose_its_tokens(plugin, globus, sandbox):
    fill(
        globus.credentials,
        {"globus.use": "stale", "go_mine.use": f"\ufeff{TOKEN}\r\n", "go_mine_https.use": HTTPS_TOKEN},
    )
    assert not plugin([(f"go.mine+{URL}/a", sandbox / "a")]).errors


@pytest.mark.parametrize(
    ("spoil", "words", "kind"),
    [
        (lambda globus: globus.tokens.pop(TOKEN), "expired or invalid", ("Authorization", "Authentication")),
        (
            lambda globus: globus.tokens.pop(HTTPS_TOKEN),
            "expired or invalid",
            ("Authorization", "Authentication"),
        ),
        (
            lambda globus: (globus.credentials / "globus.use").unlink(),
            "use_oauth_services",
            ("Authorization", "Authentication"),
        ),
        (
            lambda globus: fill(globus.credentials, {"globus.use": "{"}),
            "holds no access token",
            ("Authorization", "Authentication"),
        ),
        (
            lambda globus: setattr(globus, "needs_consent", True),
            f"consent: get a token for {DATA_ACCESS}",
            ("Authorization", "Authorization"),
        ),
        (lambda globus: setattr(globus, "offers_https", False), "offers no HTTPS", ("Parameter", None)),
        (lambda globus: globus.__exit__(), "Globus is not answering", ("Contact", None)),
    ],
)
def test_failures_are_typed_and_name_their_cause(plugin, globus, sandbox, spoil, words, kind):
    spoil(globus)
    (ad,) = plugin([(f"{URL}/a", sandbox / "a")]).ads
    assert words in ad["TransferError"]
    assert kinds(ad) == kind


def test_a_lost_answer_makes_no_second_task(plugin, globus, site, sandbox):
    globus.faults["/v0.10/transfer"] = [429, "lost", 503]
    assert not plugin([(f"{URL}/a", sandbox / "a")]).errors
    assert len(globus.tasks) == 1


def test_a_killed_plugin_finds_its_task_again(globus, site, sandbox):
    globus.task_fault = "Queued"
    with subprocess.Popen(command := ["globus_plugin", f"{URL}/a", sandbox / "a"]) as first:
        wait_for(lambda: globus.tasks)
        first.kill()
    globus.task_fault = None
    run(*command)
    assert (len(globus.tasks), contents(sandbox)) == (1, {"a": "text"})


def test_the_limits_on_tasks_are_waited_out(globus, site, sandbox):
    others = [globus.add_task({"submission_id": number}) for number in range(100)]
    with subprocess.Popen(["globus_plugin", f"{URL}/a", sandbox / "a"]) as plugin:
        wait_for(lambda: globus.count("/v0.10/transfer"))
        for task in others[3:]:
            task["status"] = "SUCCEEDED"
        wait_for(lambda: any(name.startswith("/v0.10/task/") for _, name, _ in globus.requests))
        others[0]["status"] = "SUCCEEDED"
    assert (plugin.returncode, contents(sandbox)) == (0, {"a": "text"})


@pytest.mark.parametrize(
    ("fault", "settings", "words"),
    [
        ("PERMISSION_DENIED", {}, "PERMISSION_DENIED: an error: Error (transfer) in data"),
        ("INACTIVE", {}, "credentials have expired"),
        ("CONNECT_FAILED", {"GLOBUS_STALL_SECONDS": "4", "GLOBUS_ATTEMPTS": "1"}, "no progress in 4 s"),
        ("Queued", {"GLOBUS_DEADLINE_SECONDS": "6"}, "deadline"),
    ],
)
def test_a_task_that_gets_nowhere_is_cancelled(plugin, globus, site, sandbox, fault, settings, words):
    globus.task_fault = fault
    assert words in plugin([(f"{URL}/a", sandbox / "a")], **settings).errors[0]
    assert [task["fatal_error"] for task in globus.tasks.values()] == [{"code": "CANCELED"}]
    assert not list(sandbox.iterdir())


def test_output_that_is_handed_off_outlives_the_sandbox(plugin, globus, staging, sandbox):
    assert not plugin([(f"{URL}/out", fill(sandbox, files := {"a": "1", "b/c": "2"}))], upload=True).errors
    assert not (globus.root / "out").exists()
    assert TOKEN not in str(contents(staging))
    run("rm", "-r", sandbox)
    (report,) = json.loads(vacuum("staged", staging, "--wait", "--json").stdout)
    assert (report["state"], report["files"]) == ("delivered", 2)
    assert (contents(globus.root / "out"), list(staging.iterdir())) == (files, [])


def test_a_failed_hand_off_keeps_its_files_until_it_is_resubmitted(plugin, globus, staging, sandbox):
    plugin([(f"{URL}/out", fill(sandbox, {"a": "1"}))], upload=True)
    globus.task_fault = "QUOTA_EXCEEDED"
    result = vacuum("staged", staging, "--wait", check=False)
    assert result.returncode == 1
    assert "QUOTA_EXCEEDED" in result.stdout
    globus.task_fault = None
    assert vacuum("staged", staging, "--resubmit", "--wait").stdout.startswith("delivered")
    assert (contents(globus.root / "out"), globus.pending()) == ({"a": "1"}, [])


def test_a_hand_off_that_globus_refuses_fails_the_job(plugin, globus, staging, sandbox):
    globus.needs_consent = True
    assert "consent" in plugin([(f"{URL}/out", fill(sandbox, {"a": "1"}))], upload=True).errors[0]
    assert not list(staging.iterdir())
