"""Vacuum Pipes, from a real web server."""

import json
import threading

import pytest

from tests.support.commands import vacuum, wait_for
from tests.support.web import WebServer
from vacuum.config.load import load_config
from vacuum.config.pipe_fetch import Pipes
from vacuum.errors import VacuumError
from vacuum.templates.gather import gather

IMAGE = "https://exp.example.org/cernvm.iso"
OWN = "[machinetype own]\nroot_image = /image\n"


@pytest.fixture(scope="module")
def server():
    with WebServer() as server:
        yield server


@pytest.fixture
def publish(server):
    def publish(*entries, body=None, **outline):
        machinetypes = [{"suffix": "a", "root_image": IMAGE} | entry for entry in entries]
        server.pages["/pipe"] = (
            200,
            {},
            body or json.dumps({"machinetypes": machinetypes} | outline).encode(),
        )

    return publish


@pytest.fixture
def load(server, tmp_path):
    def load(more="", pipes=None):
        (tmp_path / "a.conf").write_text(
            f"{OWN}[vacuum_pipe exp]\nvacuum_pipe_url = {server.url}/pipe\n{more}"
        )
        config = load_config(tmp_path / "a.conf", pipes)
        assert "own" in config.checked().machinetypes
        return config

    return load


def remarks(config):
    return "\n".join(problem.message for problem in config.problems)


def test_entries_become_types_that_divide_the_pipes_share(publish, load):
    publish(
        {"target_share": 1, "fizzle_seconds": "300", "legacy_proxy": True, "user_data_option_queue": "q"},
        {"suffix": "B", "target_share": "3", "max_processors": 8.0, "cvmfs_repositories": ["x.org", "y.org"]},
        {"suffix": "c"},
    )
    types = load("target_share = 2\n").machinetypes
    assert [types[f"exp-{suffix}"].target_share for suffix in "abc"] == [0.5, 1.5, 0]
    first, second = types["exp-a"], types["exp-b"]
    assert (first.fizzle_seconds, first.legacy_proxy, first.user_data_options) == (300, True, {"queue": "q"})
    assert (second.max_processors, second.cvmfs_repositories) == (8, ("x.org", "y.org"))


def test_the_type_outranks_the_pipes_section_then_the_pipe_then_the_settings(publish, load):
    publish({f"user_data_option_{name}": "json" for name in "abc"} | {"machine_model": "cernvm4"})
    machinetype = load(
        "user_data_option_a = section\nuser_data_option_b = section\nvm_model = vm-raw\n"
        "[machinetype exp-a]\nuser_data_option_a = type\ntarget_share = 7\n"
        "[settings]\nuser_data_option_c = settings\nuser_data_option_d = settings\n"
    ).machinetype("exp-a")
    assert machinetype.user_data_options == {"a": "type", "b": "section", "c": "json", "d": "settings"}
    assert (machinetype.target_share, machinetype.machine_model) == (7, "vm-raw")


def test_a_pipe_gets_only_the_files_that_were_meant_for_it(publish, load):
    publish({"user_data_file_own": "key", "user_data_file_beside": "a.conf", "user_data": "template"})
    machinetype = load(
        "user_data_file_given = /given\n[settings]\nuser_data_file_wide = /wide\n"
        "[DEFAULT]\nuser_data_file_default = /default\ntoken_file_default = /token\n"
    ).machinetype("exp-a")
    files = "/var/lib/vac/machinetypes/exp/files"
    assert machinetype.user_data_files == {
        "own": f"{files}/key",
        "beside": f"{files}/a.conf",
        "given": "/given",
    }
    assert (machinetype.user_data, machinetype.token_files) == (f"{files}/template", {})


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("user_data_file_x", "/etc/shadow"),
        ("user_data_file_x", "../x509key.pem"),
        ("user_data", "file:///etc/shadow"),
        ("user_data", ".."),
        ("user_data_proxy_key", "key"),
        ("token_file_x", "token"),
        ("machinetype_path", "/etc"),
        ("htcondor_accounting_group", "group_other"),
        ("heartbeat_file", "../x"),
        ("fizzle_seconds", "soon"),
        ("backoff_seconds", {"a": 1}),
        ("accounting_fqan", "a\n[settings]"),
    ],
)
def test_an_offending_key_is_dropped_and_the_entry_stays(publish, load, key, value):
    publish({})
    plain = load().machinetype("exp-a")
    publish({key: value})
    config = load()
    assert config.machinetype("exp-a") == plain
    assert key in remarks(config)


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ({"machine_model": "Process", "user_data": "x"}, "cannot choose machine_model"),
        ({"vm_model": "glidein"}, "cannot choose machine_model"),
        ({"min_processors": 9}, "above the site's pipe_max_processors"),
        ({"root_image_sha256": "abc"}, "root_image_sha256 must be"),
        ({"root_image": "/dev/sda"}, "needs a root_image"),
        ({"root_image": "/cvmfs/../dev/sda"}, "needs a root_image"),
        ({"min_processors": 4, "max_processors": 2}, "max_processors is less than"),
        (
            {
                "machine_model": "docker",
                "root_image": "docker://a",
                "user_data": "x",
                "tmp_binds": "/a,src=/",
            },
            "cannot hold a comma",
        ),
    ],
)
def test_an_entry_that_cannot_be_used_spoils_no_other(publish, load, entry, cause):
    publish(entry, {"suffix": "b"})
    config = load()
    assert config.machinetypes.keys() == {"own", "exp-b"}
    with pytest.raises(VacuumError, match=f"pipe exp: .*{cause}"):
        config.machinetype("exp-a")


def test_a_pipe_has_no_say_in_the_sites_plain_process(publish, load):
    publish({"user_data_option_command": "theirs"})
    machinetype = load("[machinetype exp-a]\nmachine_model = process\nuser_data = /ours\n").machinetype(
        "exp-a"
    )
    assert (machinetype.user_data_options, machinetype.vacuum_pipe_url) == ({}, None)


def test_bad_repeated_and_foreign_suffixes_are_left_out(publish, load, server):
    publish({}, {}, {"suffix": "a b"}, {"suffix": None}, {"suffix": "x-prod"})
    config = load(f"[vacuum_pipe exp-x]\nvacuum_pipe_url = {server.url}/absent\n")
    assert config.machinetypes.keys() == {"own", "exp-a"}
    assert remarks(config).count("is ignored") == 4


def test_the_sites_ceilings_bind_the_pipe_but_not_the_site(publish, load):
    greedy = {"max_processors": 64, "max_wallclock_seconds": 10**7, "disk_gb_per_processor": 900}
    publish(greedy | {"backoff_seconds": 0}, greedy | {"suffix": "b"}, {"suffix": "c"})
    types = load(
        "[settings]\npipe_max_wallclock_seconds = 3600\n[machinetype exp-b]\nmax_processors = 32\n"
    ).machinetypes
    assert [getattr(types["exp-a"], key) for key in (*greedy, "backoff_seconds")] == [8, 3600, 40, 10]
    assert (types["exp-b"].max_processors, types["exp-c"].max_wallclock_seconds) == (32, 3600)


def test_a_vms_default_disk_is_held_to_the_ceiling_too(publish, load):
    publish({"machine_model": "vm-raw", "root_image": "https://example.org/disk"})
    types = load("[settings]\npipe_max_disk_gb_per_processor = 10\n").machinetypes
    assert types["exp-a"].vm_disk_gb_per_processor == 10


def test_an_amendment_is_no_type_without_its_pipe(publish, load):
    publish({})
    config = load("[machinetype exp-gone]\nroot_image = /local\n")
    with pytest.raises(VacuumError, match="pipe exp has no type exp-gone"):
        config.machinetype("exp-gone")


@pytest.mark.parametrize(
    "body",
    [b"<html>", b"[]", b"{}", b'{"machinetypes": [1]}', b'{"machinetypes": [', b"\xff", b'{"a":' * 10**5],
    ids=range(7),
)
def test_a_malformed_pipe_is_the_experiments_fault_and_never_replaces_a_good_one(publish, load, body):
    publish(body=body)
    with pytest.raises(VacuumError, match=r"the experiment's pipe is unusable: .*not a Vacuum Pipe"):
        load().machinetype("exp-a")
    publish({})
    load()
    publish(body=body)
    assert "using the last good copy" in remarks(config := load())
    assert "exp-a" in config.machinetypes


def test_check_prints_piped_types_and_fails_for_a_pipe_that_gives_none(publish, load, tmp_path):
    publish(body=b"nonsense")
    load()
    result = vacuum("check", "--config", tmp_path / "a.conf", check=False)
    assert (result.returncode, "a.conf:4: warning: pipe exp" in result.stderr) == (1, True)
    publish(body=b'\xef\xbb\xbf{"machinetypes":\r\n[{"suffix": "a", "Root_Image": " %s "}]}' % IMAGE.encode())
    printed = json.loads(vacuum("check", "--json", "--config", tmp_path / "a.conf").stdout)
    assert printed["machinetypes"]["exp-a"]["root_image"] == IMAGE


def test_the_flat_form_of_vac_2(publish, load, server):
    publish(body=json.dumps({"root_image": IMAGE, "fizzle_seconds": 5, "cache_seconds": 60}).encode())
    machinetype = load(f"[machinetype old]\nvacuum_pipe_url = {server.url}/pipe\n").machinetype("old")
    assert (machinetype.root_image, machinetype.fizzle_seconds, machinetype.target_share) == (IMAGE, 5, 1)


def test_a_daemon_keeps_to_cache_seconds(publish, load, server, tmp_path):
    publish({}, cache_seconds=3600)
    server.requests.clear()
    pipes = Pipes(tmp_path / "cache")
    assert load(pipes=pipes).machinetypes == load(pipes=pipes).machinetypes
    assert len(server.requests) == 1


def test_a_daemon_does_not_wait_for_a_slow_pipe_and_follows_its_changes(publish, load, server, tmp_path):
    publish({}, cache_seconds=0)
    load(pipes=Pipes(tmp_path / "cache"))
    released = threading.Event()
    server.pages["/pipe"] = lambda _: released.wait()
    pipes = Pipes(tmp_path / "cache", patience=0.01)
    assert "exp-a" in load(pipes=pipes).machinetypes
    publish({"suffix": "b"})
    released.set()
    wait_for(lambda: "exp-b" in load(pipes=pipes).machinetypes, 20)


def test_a_pipe_cannot_name_a_service_on_this_host(publish, load, tmp_path):
    with WebServer("127.0.0.1") as private:
        publish({"user_data": f"{private.url}/secret"})
        config = load()
        with pytest.raises(VacuumError, match="an address on this host"):
            gather(config.machinetype("exp-a"), config.settings, tmp_path)
        assert not private.requests
