import json
from pathlib import Path

import pytest

from tests.support.commands import vacuum
from vacuum.config.load import load_config, load_settings
from vacuum.errors import VacuumError
from vacuum.pressure.daemon import keep_last_good

EXAMPLES = Path(__file__).parents[2] / "examples"
MINIMAL = "[machinetype a]\nmachine_model = process\nuser_data = http://example.org/u\n"


@pytest.fixture
def load(tmp_path):
    def load(content):
        path = tmp_path / "vacuum.conf"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_config(path)

    return load


def errors(config):
    return [(problem.place.line, problem.message) for problem in config.errors]


def test_the_talks_example_works_as_printed():
    result = vacuum("check", "--json", "--config", EXAMPLES / "talk-2015.conf")
    atlas = json.loads(result.stdout)["machinetypes"]["atlas"]
    expected = {
        "machine_model": "cernvm3",
        "target_share": 1,
        "root_public_key": "/scratch/Vac/root.pub",
        "user_data_option_queue": "RAL-LCG2_VAC",
        "user_data_file_hostkey": "/scratch/Vac/ATLAS/hostkey.pem",
        "max_wallclock_seconds": 172800,
        "min_wallclock_seconds": 172800,
        "htcondor_memory": 3200,
        "htcondor_failure_rate_threshold": 0.001,
        "htcondor_accounting_group": "group_ATLAS.prodatls",
    }
    assert {key: atlas[key] for key in expected} == expected
    assert "talk-2015.conf:15: notice: log_machineoutputs has no effect" in result.stderr


def test_the_example_config_is_sound():
    assert list(load_config(EXAMPLES / "vacuum.conf").checked().machinetypes) == ["example"]


def test_check_reports_every_problem_with_its_line(tmp_path):
    path = tmp_path / "vacuum.conf"
    path.write_text(f"{MINIMAL}backof_seconds = 1\nfizzle_seconds = soon\nvac_space = x\n[machintype b]\n")
    result = vacuum("check", "--config", path, check=False)
    assert result.returncode == 1
    assert result.stderr.splitlines() == [
        f"{path}:4: error: unknown key 'backof_seconds'; did you mean backoff_seconds?",
        f"{path}:5: error: fizzle_seconds must be a whole number of seconds, not 'soon'",
        f"{path}:6: error: vac_space belongs in [settings]",
        f"{path}:7: error: unknown section [machintype b]; did you mean machinetype?",
        "Error: the configuration has 4 errors",
    ]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("user_data_optoin_queue = x", "did you mean user_data_option_queue?"),
        ("user_data_option_my-queue = x", "only letters a to z, digits and _"),
        ("backoff_seconds = 600 # ten minutes", "a comment after a value starts with ` ;`"),
        ("backoff_seconds = 1.5", "a whole number of seconds"),
        ("backoff_seconds = -1", "a whole number of seconds"),
        ("htcondor_memory = 3,200", "a whole number"),
        ("htcondor_cpus = null", "a whole number"),
        ("target_share = nan", "a number"),
        ("htcondor_failure_rate_threshold = 0", "a number above 0"),
        ("machine_model = xen", "one of cernvm3,"),
        ("vm_model = docker", "one key with two values"),
        ("heartbeat_file = ../x", "a file name with no /"),
        ("accounting_fqan = /a\n  @end", "one line of text"),
        ('htcondor_accounting_group = a"$(b)', "a name of letters"),
        ("htcondor_requirements = true) || (true", "not a ClassAd expression"),
        ("user_data = ftp://example.org/u", "a file, or an http:// or https:// URL"),
        ("root_image = docker://debian", "only then"),
        ("max_processors = 2\nmin_processors = 4", "max_processors is less than min_processors"),
        ("user_data_option_a = 1\n  backoff_seconds = 5", "backoff_seconds is indented"),
        ("user_data_file_a = /x\nuser_data_option_a = 1", "are both set"),
        ("just words", "expected `key = value`"),
    ],
)
def test_a_bad_line_spoils_only_its_own_type(load, line, cause):
    config = load(f"{MINIMAL}{line}\n{MINIMAL.replace(' a]', ' b]')}")
    assert any(number == 4 and cause in message for number, message in errors(config)), errors(config)
    assert (list(config.broken), list(config.machinetypes)) == (["a"], ["b"])


@pytest.mark.parametrize(
    "respell",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", " \t\n"),
        lambda text: text.replace("\n", "\n    "),
        lambda text: text.replace(" = ", ":"),
        lambda text: text.replace("[machinetype a]", "[ MachineType  A ] ; ours").replace("user_d", "User_D"),
        lambda text: text.replace("process", "Process ; no container"),
        lambda text: text.replace("user_data", "\n  # why\n[machinetype a]\nuser_data"),
        lambda text: text.replace("machinetype", "vmtype").replace("machine_model", "vm_model").rstrip(),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(load, respell):
    assert load(respell(MINIMAL)).checked().machinetypes == load(MINIMAL).machinetypes


@pytest.mark.parametrize("encoding", ["utf-16", "latin-1"])
def test_another_encoding_is_named_as_the_cause(load, encoding):
    ((_, message),) = errors(load(f"{MINIMAL}# é\n".encode(encoding)))
    assert message == "this is not UTF-8 text; save the file as UTF-8"


def test_a_huge_file_is_refused(load):
    assert "larger than the limit" in errors(load("#" * 5_000_000))[0][1]


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("http://a|http://b;DIRECT", "http://a|http://b;DIRECT"),
        ("a ; comment", "a"),
        ("a;b ; c", "a;b ; c"),
        ("http://%f/ # data", "http://%f/ # data"),
        ('""', ""),
        ("first\n  # second\n  [third]", "first\n# second\n[third]"),
        ('Zürich "$(HOME)" @end', 'Zürich "$(HOME)" @end'),
    ],
)
def test_options_keep_their_text_as_vac_did(load, written, value):
    assert load(f"{MINIMAL}user_data_option_x = {written}").machinetype("a").user_data_options == {"x": value}


def test_2015_settings_were_per_machine(load):
    config = load("""[settings]
cpu_per_machine = 4
mb_per_machine = 8000
hs06_per_machine = 40
factories = a b
[targetshares]
old = 0
[vmtype old]
root_image = /i
[machinetype new]
root_image = /i
""").checked()
    old, new = config.machinetypes.values()
    assert (old.min_processors, old.max_processors, old.memory_mb(4), old.target_share) == (4, 4, 8000, 0)
    assert (new.min_processors, new.memory_mb(1), config.settings.hs06_per_processor) == (1, 2000, 10)


def test_defaults_yield_to_the_types_own_keys(load):
    site = "[DEFAULT]\nbackoff_seconds = 50\n[settings]\nuser_data_file_x = /x\nuser_data_option_y = site\n"
    machinetype = load(f"{site}{MINIMAL}user_data_option_x = own").machinetype("a")
    assert (machinetype.user_data_options, machinetype.user_data_files) == ({"x": "own", "y": "site"}, {})
    assert (machinetype.backoff_seconds, machinetype.htcondor_failure_rate_threshold) == (50, 0.02)


def test_a_directory_is_read_in_order_with_names_relative_to_each_file(tmp_path):
    (tmp_path / "10.conf").write_text(f"{MINIMAL}backoff_seconds = 1")
    (tmp_path / "20.conf").write_text("[machinetype a]\nbackoff_seconds = 2\nuser_data = pilot.sh")
    (tmp_path / "30.conf.bak").write_text("[machinetype a]\nbackoff_seconds = 3")
    machinetype = load_config(tmp_path).machinetype("a")
    assert (machinetype.backoff_seconds, machinetype.user_data) == (2, str(tmp_path / "pilot.sh"))


@pytest.mark.parametrize("fault", ["backoff_seconds = x", "[settings]\ndraining = perhaps", "[machinetype"])
def test_the_daemon_keeps_the_last_good_type(load, fault):
    good = load(f"[settings]\ndraining = yes\n{MINIMAL}")
    kept = keep_last_good(load(f"[settings]\ndraining = yes\n{MINIMAL}{fault}"), good)
    assert (kept.machinetypes, kept.settings.draining) == (good.machinetypes, True)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b"[settings]\ncentral_syslog = @log\n[machinetype broken]\n", ("@log",)),
        (b"[DEFAULT]\ncentral_syslog = @log\n", ("@log",)),
        (b"[setings]\ncentral_syslog = @log\n", "did you mean settings"),
        (b"[settings]\ncentral_sislog = @log\n", "did you mean central_syslog"),
        (b"[settings]\ncentral_syslog @log\n", "expected `key = value`"),
        ("[settings]\ncentral_syslog = @log\n".encode("utf-16"), "not UTF-8"),
    ],
)
def test_settings_alone_are_read_whole_or_not_at_all(tmp_path, content, expected):
    (path := tmp_path / "a.conf").write_bytes(content)
    if isinstance(expected, str):
        with pytest.raises(VacuumError, match=expected):
            load_settings([path])
    else:
        assert load_settings([path]).central_syslog == expected
