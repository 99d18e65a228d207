import shutil
from pathlib import Path

import pytest

from tests.support.commands import run
from tests.transfer.plugins import AWKWARD, contents, fill, kinds, software
from tests.transfer.servers import small_disk

pytestmark = pytest.mark.transfer


@pytest.fixture
def repository():
    """A directory stands in for the mount, which is all that the plugin sees of CernVM-FS."""
    is_new = not Path("/cvmfs").exists()
    yield software(Path("/cvmfs/sw.example.org"))
    shutil.rmtree("/cvmfs" if is_new else "/cvmfs/sw.example.org")


def test_chirp_moves_directories_and_awkward_names_both_ways(parrot, chirp, sandbox, tmp_path):
    files = {f"deep/er/{name}": name for name in AWKWARD} | {"run": "", "big": "x" * 10**6}
    (fill(tmp_path / "out", files) / "run").chmod(0o755)
    url = f"parrot://chirp/{chirp.address}/new dir"
    assert not parrot([(url, tmp_path / "out")], upload=True).errors
    assert contents(chirp.root / "new dir") == files
    (chirp.root / "new dir/link").symlink_to("deep/er")
    assert not parrot([(url, sandbox / "all"), (f"{url}/big", sandbox / "big")]).errors
    assert contents(sandbox / "all") == files
    assert (sandbox / "big").read_text() == files["big"]
    assert (sandbox / "all/link").readlink() == Path("deep/er")
    assert (sandbox / "all/run").stat().st_mode & 0o100


def test_chirp_errors_are_typed(parrot, chirp, sandbox):
    fill(chirp.root / "closed", {".__acl": "address:192.0.2.9 rl\n", "a": ""})
    missing, closed = parrot(
        [(f"parrot://chirp/{chirp.address}/{name}", sandbox / "a") for name in ("gone", "closed/a")]
    ).ads
    assert kinds(missing) == ("Specification", None)
    assert "permission denied for address:127.0.0.1" in closed["TransferError"]
    (ad,) = parrot([(f"parrot://chirp/{chirp.address}/a", sandbox / "a")], PARROT_CHIRP_AUTH="hostname").ads
    assert kinds(ad) == ("Authorization", "Authentication")


def test_a_full_chirp_server_keeps_its_old_file(parrot, chirp, sandbox):
    with small_disk(chirp.root / "small") as disk:
        fill(disk, {".__acl": "address:127.0.0.1 rwlda\n", "a": "old"})
        fill(sandbox, {"a": "x" * 10**6})
        (ad,) = parrot([(f"parrot://chirp/{chirp.address}/small/a", sandbox / "a")], upload=True).ads
        assert kinds(ad) == ("Transfer", "NoSpace")
        assert contents(disk) == {"a": "old"}


def test_cvmfs_is_copied_from_the_mount(parrot, repository, sandbox):
    (repository / "bin/library").symlink_to("../lib")
    url = "parrot://cvmfs/sw.example.org"
    assert not parrot([(url, sandbox / "all"), (f"{url}/bin", sandbox / "bin")]).errors
    assert contents(sandbox / "all") == contents(repository)
    assert run(sandbox / "all/bin/hello").stdout == "hello\n"
    assert (sandbox / "bin/library").resolve() == repository / "lib"


@pytest.mark.parametrize(
    ("path", "words"),
    [
        ("other.org/a", "not mounted"),
        ("../etc", "not mounted"),
        ("sw.example.org/gone", "No such file"),
        ("sw.example.org/out", "leads out"),
    ],
)
def test_cvmfs_serves_nothing_else(parrot, repository, sandbox, tmp_path, path, words):
    (repository / "out").symlink_to(fill(tmp_path / "private", {"a": ""}))
    assert words in parrot([(f"parrot://cvmfs/{path}", sandbox / "a")]).errors[0]


@pytest.mark.parametrize("service", ["grow", "cvmfs"])
def test_read_only_services_say_so(parrot, sandbox, service):
    pairs = [(f"parrot://{service}/127.0.0.1/a", fill(sandbox, {"a": ""}) / "a")]
    assert "read-only" in parrot(pairs, upload=True).errors[0]
