import os
import tempfile
from pathlib import Path

import pytest

from tests.support import manual
from tests.support.commands import processes, run, vacuum, wait_for
from tests.transfer.plugins import contents, fill, software
from tests.transfer.servers import open_directory

pytestmark = pytest.mark.transfer

# What a node that forbids something looks like, made in namespaces of the test's own.
NODES = {
    "fuse": [],
    "no fuse": ["unshare", "--mount", "sh", "-c", 'mount --bind /dev/null /dev/fuse && exec "$@"', "-"],
}
NO_NAMESPACES = [
    *"unshare --user --map-current-user --keep-caps sh -c".split(),
    'echo 0 >/proc/sys/user/max_user_namespaces && exec setpriv --inh-caps=-all --ambient-caps=-all "$@"',
    "-",
]


@pytest.fixture
def work(home):
    return open_directory(Path(tempfile.mkdtemp(dir=home)))


@pytest.fixture
def under(web, work):
    """Runs a script as an ordinary user, with the tree at a path."""
    run("make_growfs", software(web.root / "tree"))

    def start(path, script, *, node="fuse", prefix=(), tree="tree", program=("parrot_exec",), **settings):
        as_user = "setpriv --reuid user --regid user --clear-groups".split()
        command = [
            *NODES[node],
            *as_user,
            *prefix,
            *program,
            "-M",
            f"{path}={web.grow}/{tree}",
            "sh",
            "-ec",
            script,
        ]
        places = {
            "PARROT_CACHE": str(work / "cache"),
            "_CONDOR_SCRATCH_DIR": str(work),
            "PARROT_RETRY_SECONDS": "0",
        }
        return run(*command, env=os.environ | places | settings, cwd=work, check=False)

    yield start
    wait_for(lambda: not processes("bin/parrot_exec"))
    assert not list(work.glob(".parrot-*"))


@pytest.mark.parametrize("node", NODES)
@pytest.mark.parametrize("path", ["/cdf/software", "/usr/share/cdf", "/mnt", "relative/path"])
def test_a_program_sees_the_tree_at_any_path_and_nobody_else_does(under, work, node, path):
    script = f"{path}/bin/hello; cat {path}/absolute/v1 '{path}/names/no#1'; id -un; stat -c %Y {path}/lib/v1"
    result = under(path, f"{script}; ls {path}/lib; ! touch {path}/new 2>/dev/null; pwd >out", node=node)
    assert (result.returncode, result.stdout) == (0, "hello\nhello\nno#1user\n1000000000\ncurrent\nv1\n"), (
        result.stderr
    )
    assert (work / "out").read_text() == f"{work}\n"
    assert not (work / path / "bin").exists()


def test_the_pages_tree_is_published_and_its_program_runs(web, work):
    fill(web.root / "cdf", {"bin/analyse": '#!/bin/sh\necho "$0 $1"\n'})
    (web.root / "cdf/bin/analyse").chmod(0o755)
    manual.run("software-trees", "vacuum publish", {"/var/www/html": web.root})
    assert {path.name for path in (web.root / "cdf").iterdir()} == {".growfsdir", ".growfschecksum", "bin"}
    user = {"user": "user", "cwd": work, "env": {"HOME": str(work)}}
    result = manual.run("software-trees", "parrot_exec -M", {"www.example.org": web.address}, **user)
    assert result.stdout == "/cdf/bin/analyse run7\n"
    wait_for(lambda: not processes("bin/parrot_exec"))


def test_files_are_fetched_on_first_use_and_then_come_from_the_cache(under, web):
    for _ in range(2):
        assert under("/cdf", "ls -lR /cdf >/dev/null; cat /cdf/lib/v1").stdout == "hello\n"
    assert [name for _, name, _ in web.requests if ".growfs" not in name] == ["/tree/lib/v1"]


def test_a_binary_runs_from_the_tree_with_no_cache(under, web):
    run("cp", "/usr/bin/busybox", web.root / "tree/bin")
    vacuum("publish", web.root / "tree")
    assert under("/cdf", "/cdf/bin/busybox echo ran", PARROT_CACHE_MB="0").stdout == "ran\n"
    assert web.count("/tree/bin/busybox") == 1


def test_a_damaged_cache_is_not_believed(under, work):
    under("/cdf", "cat /cdf/lib/v1")
    (cached,) = work.glob("cache/*/[0-9a-f]*")
    cached.write_text("jello\n")
    assert under("/cdf", "cat /cdf/lib/v1").stdout == "hello\n"


def test_a_corrupt_file_is_an_input_output_error_with_a_cause(under, web):
    (web.root / "tree/lib/v1").write_text("jello\n")
    result = under("/cdf", "cat /cdf/lib/v1")
    assert (result.returncode, result.stdout) == (1, "")
    assert "tree/lib/v1: corrupt" in result.stderr


def test_without_namespaces_a_new_path_of_the_jobs_own_still_works(under, web, work):
    result = under("sw", "sw/bin/hello; cp -r sw copy", prefix=NO_NAMESPACES)
    assert result.stdout == "hello\n", result.stderr
    assert contents(work / "copy") == contents(web.root / "tree")
    wait_for(lambda: not (work / "sw").exists())
    for path in ("copy", "/cdf"):
        assert "no user namespaces" in under(path, "true", prefix=NO_NAMESPACES).stderr
    assert contents(work / "copy") == contents(web.root / "tree")


def test_the_command_keeps_its_status_and_signals(under):
    assert under("/cdf", "exit 7").returncode == 7
    assert under("/cdf", "kill -PIPE $$").returncode == -13


def test_the_command_does_not_run_without_its_tree(under):
    result = under("/cdf", "echo ran", tree="tree/gone")
    assert (result.returncode, result.stdout) == (125, "")
    assert "cannot show parrot://grow/127.0.0.1" in result.stderr


def test_a_packed_copy_needs_only_python(under, work):
    manual.run("software-trees", "vacuum pack", cwd=work)
    result = under(
        "/cdf", "/cdf/bin/hello; stat -fc %T /cdf", program=("/usr/bin/python3.15", "-S", "parrot_exec")
    )
    assert result.stdout.startswith("hello\nfuse"), result.stderr
