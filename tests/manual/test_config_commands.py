"""The commands that check and try a site's config with no pool, on the pages' own examples."""

import json

import pytest

from tests.support import manual
from tests.support.pool import section
from tests.support.web import WebServer

TEMPLATE = """#!/bin/sh
# ##user_data_option_hostkey## ##user_data_option_cvmfs_proxy##
echo Looking for work
echo 300 None at ##user_data_site## >$JOBOUTPUTS/shutdown_message
"""
EXAMPLE = {"TYPE": "example"}


@pytest.fixture
def web():
    with WebServer() as web:
        yield web


@pytest.fixture
def example(config, web, image, public_path):
    web.pages["/vacuum/user_data"] = (200, {}, TEMPLATE.encode())
    (key := public_path / "hostkey.pem").write_text("the-key")
    names = {
        "https://experiment.example.org": web.url,
        "/cvmfs/cernvm-prod.cern.ch/cvm4": image,
        "example/hostkey.pem": key,
    }
    config.write_text(manual.block("configuration", "[settings]", names))


def test_the_check_gives_each_problems_line_or_the_resolved_keys(example, config):
    resolved = json.loads(manual.run("configuration", "vacuum check", optional=True).stdout)
    assert resolved["machinetypes"]["example"]["backoff_seconds"] == 600
    config.write_text(text := f"{config.read_text()}fizle_seconds = 1\n")
    result = manual.run("configuration", "vacuum check", check=False)
    assert result.returncode == 1
    assert f"{config}:{text.count('\n')}" in result.stderr
    assert "did you mean fizzle_seconds?" in result.stderr


def test_rendering_prints_the_template_with_its_keys(example, public_path):
    home = {"HOME": str(public_path)}
    rendered = manual.run("troubleshooting", "vacuum render TYPE", EXAMPLE, user="vacuum", env=home).stdout
    assert rendered.startswith("#!/bin/sh\n# the-key http://squid.example.org:3128\n")


def test_the_routes_are_printed(example):
    assert "JOB_ROUTER_ROUTE_Vacuum_example_0" in manual.run("configuration", "vacuum routes").stdout


def test_a_run_prints_the_message_and_if_asked_the_console(example):
    plain = manual.run("migrating", "vacuum run TYPE", EXAMPLE)
    assert (plain.stdout, plain.stderr) == ("300 None at EXAMPLE-SITE\n", "")
    loud = manual.run("configuration", "vacuum run", EXAMPLE, optional=True)
    assert (loud.stdout, loud.stderr.splitlines()[-1]) == (plain.stdout, "Looking for work")


def test_a_key_of_vacs_that_means_nothing_here_gets_a_notice(example, config):
    config.write_text(config.read_text() + section("settings", udp_timeout_seconds=5))
    result = manual.run("migrating", "vacuum check")
    assert "notice: udp_timeout_seconds" in result.stdout + result.stderr


def test_the_check_prints_what_a_pipe_gives(config, web, public_path):
    server = {"https://example.org": web.url}
    web.pages["/lhcb/pipe.json"] = (200, {}, manual.block("pipes", "{", server).encode())
    (key := public_path / "hostkey.pem").touch()
    config.write_text(manual.block("pipes", "[vacuum_pipe", server | {"/etc/vacuum.d/lhcb/hostkey.pem": key}))
    types = json.loads(manual.run("pipes", "vacuum check --json").stdout)["machinetypes"]
    assert {name: keys["target_share"] for name, keys in types.items()} == {"lhcb-prod": 2, "lhcb-mcore": 1}
    assert types["lhcb-mcore"]["htcondor_max_machines"] == 50
