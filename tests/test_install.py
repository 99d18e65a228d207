import os
import sys

import pytest

from tests.support.commands import run, vacuum


def test_install_is_idempotent_and_a_dry_run_changes_nothing(tmp_path):
    (directory := tmp_path / "config.d").mkdir()
    install = ("install", "--role", "worker", "--condor-config-dir", directory)

    assert f"would write {directory}/99-vacuum-worker.conf" in vacuum(*install, "--dry-run").stdout
    assert list(tmp_path.rglob("*")) == [directory]

    vacuum(*install)
    drop_in = directory / "99-vacuum-worker.conf"
    assert f"VACUUM_BIN = {sys.prefix}/bin\n" in drop_in.read_text()
    assert (tmp_path / "vacuum.cpf").exists()
    assert vacuum(*install).stdout == "Already installed; nothing to do.\n"


def test_install_without_htcondor_says_so(tmp_path):
    result = vacuum("install", "--condor-config-dir", tmp_path / "missing", check=False)
    assert result.returncode == 1
    assert "install HTCondor first" in result.stderr


def test_the_daemons_can_be_pointed_at_another_config(tmp_path):
    (directory := tmp_path / "config.d").mkdir()
    install = ("install", "--role", "submit", "--condor-config-dir", directory, "--config")
    vacuum(*install, tmp_path)
    environment = os.environ | {"CONDOR_CONFIG": str(main := tmp_path / "condor_config")}
    main.write_text(f"LOCAL_CONFIG_DIR = {directory}\n")
    for daemon in ("APEL", "PRESSURE"):
        arguments = run("condor_config_val", f"VACUUM_{daemon}_ARGS", env=environment).stdout
        assert f" --config {tmp_path} " in arguments
    (odd := tmp_path / "$(x) y").mkdir()
    assert "HTCondor cannot pass on" in vacuum(*install, odd, check=False).stderr


@pytest.mark.parametrize(
    ("version", "warnings"), [("23.9.6", 2), ("24.0.22", 1), ("25.0.11", 1), ("25.0.12", 0), ("25.14.1", 0)]
)
def test_an_old_htcondors_silent_limits_are_named(tmp_path, version, warnings):
    (program := tmp_path / "condor_version").write_text(
        f"#!/bin/sh\necho '$CondorVersion: {version} 2024-08-08 $'"
    )
    program.chmod(0o755)
    environment = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    result = vacuum("install", "--dry-run", "--condor-config-dir", tmp_path, env=environment)
    assert result.stderr.count(f"Warning: HTCondor {version} ") == warnings
