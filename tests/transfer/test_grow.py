import hashlib
import json
import os
import stat
import subprocess

import pytest

from tests.support.commands import run, vacuum
from tests.transfer.plugins import contents, fill, software

pytestmark = pytest.mark.transfer

FILE = f"33188 1 0 {hashlib.sha1(b'x').hexdigest()}"
DIRECTORY, LINK = "16877 0 0 0", "41471 0 0 0"


@pytest.fixture
def tree(web):
    run("make_growfs", software(web.root / "tree"))
    return web.root / "tree"


def write_index(root, *lines):
    text = "".join(f"{line}\n" for line in (f"D root\t{DIRECTORY}", *lines, "E"))
    fill(root, {".growfsdir": text, ".growfschecksum": f"{hashlib.sha1(text.encode()).hexdigest()}  -\n"})


def cached(tmp_path):
    return list(tmp_path.glob("cache/parrot_plugin/*/[0-9a-f]*"))


def test_a_tree_arrives_with_its_modes_times_and_links(parrot, web, tree, sandbox):
    assert not parrot([(f"{web.grow}/tree", copy := sandbox / "tree")]).errors
    assert contents(copy) == contents(tree)
    assert run(copy / "bin/hello").stdout == "hello\n"
    assert (copy / "lib/v1").stat().st_mtime == 10**9
    assert [str((copy / name).readlink()) for name in ("lib/current", "absolute")] == ["v1", "lib"]
    assert (copy / "var").is_dir()


def test_parts_of_a_tree_can_be_named_and_the_index_is_read_once(parrot, web, tree, sandbox):
    names = {"absolute/current": "file", "lib": "lib", "names/": ""}
    assert not parrot([(f"{web.grow}/tree/{name}", sandbox / local) for name, local in names.items()]).errors
    assert contents(sandbox) == {"file": "hello\n", "lib/v1": "hello\n"} | contents(tree / "names")
    assert web.count("/tree/.growfsdir") == 1


@pytest.mark.parametrize(
    ("path", "words"), [("tree/gone", "no such file in"), ("elsewhere/a", "found no .growfschecksum")]
)
def test_what_is_missing_is_named(parrot, web, tree, sandbox, path, words):
    assert words in parrot([(f"{web.grow}/{path}", sandbox / "a")]).errors[0]


def test_a_corrupt_file_is_reloaded_past_the_proxies(parrot, web, tree, sandbox):
    web.faults["/tree/lib/v1"] = ["corrupt"]
    assert not parrot([(f"{web.grow}/tree/lib/v1", sandbox / "a")]).errors
    asked = [headers["Cache-Control"] for _, name, headers in web.requests if name == "/tree/lib/v1"]
    assert asked == ["max-stale", "no-cache"]


@pytest.mark.parametrize("name", ["lib/v1", ".growfsdir"])
def test_a_file_that_stays_corrupt_leaves_no_tree(parrot, web, tree, sandbox, name):
    (tree / name).write_text("jello\n")
    (error,) = parrot([(f"{web.grow}/tree", sandbox / "tree")]).errors
    assert "corrupt" in error
    assert name in error
    assert not list(sandbox.iterdir())


def test_a_tree_without_checksums_is_never_served_from_the_cache(parrot, web, sandbox):
    for text in ("one", "two"):
        run("make_growfs", "-k", fill(web.root, {"a": text}))
        parrot([(f"{web.grow}/a", sandbox / "a")])
        assert contents(sandbox) == {"a": text}


def test_a_new_release_is_seen_at_once_through_squid(parrot, nginx, squid, sandbox):
    for age, text in ((10**7, "old"), (10**6, "new")):
        vacuum("publish", root := fill(nginx.root / "releases", {"a": text}))
        for path in root.iterdir():  # Squid keeps what is old for long.
            os.utime(path, (path.stat().st_mtime - age,) * 2)
        parrot([(f"parrot://grow/{nginx.address}/releases/", sandbox)], PARROT_PROXIES=squid.address)
        assert contents(sandbox) == {"a": text}


@pytest.mark.parametrize(
    "lines",
    [
        [f"F ../out\t{FILE}"],
        [f"F /out\t{FILE}"],
        [f"D ..\t{DIRECTORY}", f"F out\t{FILE}", "E"],
        [f"L a\t{LINK} ..", f"D a\t{DIRECTORY}", f"F out\t{FILE}", "E"],
        [f"L a\t{LINK} ../out", f"F a\t{FILE}"],
        ["E", f"F out\t{FILE}"],
        ["F out\t33188 1 0 ../../out"],
        [f"D a\t{DIRECTORY}"],
        [f"D a\t{DIRECTORY}"] * 300 + ["E"] * 300,
    ],
)
def test_an_index_cannot_write_outside_its_target(parrot, web, sandbox, lines):
    write_index(fill(web.root, {"out": "x", "a/out": "x"}), *lines)
    (error,) = parrot([(f"{web.grow}/", sandbox / "inner/tree")]).errors
    assert "listing" in error or ".growfsdir" in error
    assert not contents(sandbox)


def test_links_stay_in_the_tree_and_nothing_is_setuid(parrot, web, sandbox):
    links = {"up": "../../..", "etc": "/etc", "here": ".", "chain": "here/.."}
    lines = [f"L {name}\t{LINK} {target}" for name, target in links.items()]
    write_index(fill(web.root, {"a": "x"}), *lines, f"F a\t{stat.S_IFREG | 0o6777} 1 0 0")
    assert not parrot([(f"{web.grow}/", copy := sandbox / "tree")]).errors
    assert all((copy / name).resolve().is_relative_to(copy) for name in links)
    assert stat.S_IMODE((copy / "a").stat().st_mode) == 0o755


def test_a_link_that_is_in_the_way_is_not_written_through(parrot, web, tree, sandbox, tmp_path):
    (sandbox / "lib").symlink_to(elsewhere := fill(tmp_path / "elsewhere", {"v1": "mine"}))
    assert not parrot([(f"{web.grow}/tree/", sandbox)]).errors
    assert contents(elsewhere) == {"v1": "mine"}


def test_the_cache_serves_the_next_job_and_mends_itself(parrot, web, tree, sandbox, tmp_path):
    for job, fetches in (("first", 1), ("second", 1), ("after damage", 2), ("last", 2)):
        for path in cached(tmp_path) if job == "after damage" else ():
            path.write_text("jello\n")
        parrot([(f"{web.grow}/tree", sandbox / job)])
        assert (contents(sandbox / job), web.count("/tree/lib/v1")) == (contents(tree), fetches)


def test_concurrent_jobs_fetch_a_large_file_once(web, sandbox):
    run("make_growfs", fill(web.root, {"big": "x" * 2**21}))
    web.latency = 0.2
    jobs = [subprocess.Popen(["parrot_plugin", f"{web.grow}/big", sandbox / name]) for name in "abcd"]
    assert [job.wait() for job in jobs] == [0] * 4
    assert contents(sandbox) == dict.fromkeys("abcd", "x" * 2**21)
    assert web.count("/big") == 1


def test_the_cache_keeps_to_its_size(parrot, web, sandbox, tmp_path):
    run("make_growfs", fill(web.root, {name: name * 400_000 for name in "abcde"}))
    assert not parrot([(f"{web.grow}/", sandbox)], PARROT_CACHE_MB="1").errors
    assert len(cached(tmp_path)) == 2


def test_a_cache_directory_of_another_account_is_not_used(parrot, web, tree, sandbox, tmp_path):
    (theirs := tmp_path / "shared/v1-0").mkdir(0o700, parents=True)
    os.chown(theirs, 1234, 1234)
    assert not parrot([(f"{web.grow}/tree", sandbox)], PARROT_CACHE=str(theirs.parent)).errors
    assert not list(theirs.iterdir())


def test_publish_writes_what_make_growfs_writes(tree, tmp_path):
    (tree / "outside").symlink_to(fill(tmp_path / "outside", {"a": "1"}))
    for path in tree.glob(".growfs*"):
        path.unlink()
    run("make_growfs", tree)
    theirs = (tree / ".growfsdir").read_text().splitlines()
    assert json.loads(vacuum("publish", tree, "--json").stdout)["files"] == 10
    ours = (tree / ".growfsdir").read_text()
    assert sorted(ours.splitlines()[1:]) == sorted(theirs[1:])  # The root's own time has changed.
    assert (tree / ".growfschecksum").read_text() == run("sha1sum", input=ours).stdout


def test_publish_sees_a_change_that_keeps_size_and_time_and_takes_any_name(parrot, web, tree, sandbox):
    fill(tree, {"lib/v1": "jello\n", '$(x) `y` "z"\\': "1", "agrowfs": "2"})
    os.utime(tree / "lib/v1", (10**9, 10**9))
    vacuum("publish", tree)
    parrot([(f"{web.grow}/tree/", sandbox)])
    assert contents(sandbox) == contents(tree)


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda tree: (tree / "a\tb").touch(), "a tab or a line break"),
        (lambda tree: os.mkfifo(tree / "pipe"), "is not a file"),
        (lambda tree: (tree / "loop").symlink_to(tree.parent), "leads back"),
        (lambda tree: (tree / "broken").symlink_to("/nowhere"), "broken link"),
    ],
)
def test_publish_names_what_it_cannot_index_and_keeps_the_old_index(tree, make, words):
    before = (tree / ".growfsdir").read_bytes()
    make(tree)
    assert words in vacuum("publish", tree, check=False).stderr
    assert (tree / ".growfsdir").read_bytes() == before
