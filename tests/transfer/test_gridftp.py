import functools

import pytest

from tests.transfer import plugins
from tests.transfer.plugins import AWKWARD, contents, fill, kinds
from tests.transfer.servers import free_port, small_disk

pytestmark = pytest.mark.transfer


@pytest.fixture
def plugin(gridftp, tmp_path):
    return functools.partial(plugins.call, "globus_plugin", tmp_path, X509_USER_PROXY=str(gridftp.proxy))


def test_awkward_names_go_both_ways_over_a_few_connections(plugin, gridftp, sandbox, tmp_path):
    files = {f"{name} {copy}": name for name in AWKWARD for copy in "123"}
    before = gridftp.log.read_text().count("New connection")
    assert not plugin([(f"{gridftp.url}/new dir", fill(tmp_path / "out", files))], upload=True).errors
    assert gridftp.log.read_text().count("New connection") - before < len(files)
    assert contents(gridftp.root / "new dir") == files
    assert not plugin([(f"{gridftp.url}/new dir/{name}", sandbox / name) for name in files]).errors
    assert contents(sandbox) == files


def test_a_directory_arrives_whole(plugin, gridftp, sandbox):
    fill(gridftp.root / "tree", files := {"a": "1", "deep/b c": "2"})
    assert not plugin([(f"{gridftp.url}/tree", sandbox / "tree")]).errors
    assert contents(sandbox / "tree") == files


def test_a_missing_file_fails_alone_and_leaves_no_empty_file(plugin, gridftp, sandbox):
    fill(gridftp.root, files := dict.fromkeys("abcd", "text"))
    gone, *_ = plugin([(f"{gridftp.url}/{name}", sandbox / name) for name in ("gone", *files)]).ads
    assert kinds(gone) == ("Specification", None)
    assert "No such file" in gone["TransferError"]
    assert contents(sandbox) == files


def test_other_faults_are_typed(plugin, gridftp, sandbox, tmp_path):
    fill(gridftp.root, {"big": "x" * 10**6})
    with small_disk(tmp_path / "disk") as disk:
        urls = (f"{gridftp.url}/big", f"{gridftp.url}-not/a", f"gsiftp://localhost:{free_port()}/a")
        ads = plugin([(url, disk / "a") for url in urls], GLOBUS_ATTEMPTS="2").ads
    assert list(map(kinds, ads)) == [
        ("Transfer", "NoSpace"),
        ("Authorization", "Authorization"),
        ("Contact", None),
    ]


def test_no_proxy_is_an_authentication_failure(plugin, gridftp, sandbox):
    (ad,) = plugin([(f"{gridftp.url}/a", sandbox / "a")], X509_USER_PROXY=str(sandbox / "none")).ads
    assert kinds(ad) == ("Authorization", "Authentication")
