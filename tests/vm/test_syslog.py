"""Each form of template, with the central syslog added, as cloud-init's own code reads it."""

import gzip
import sys

import pytest

from tests.support.commands import run
from tests.vm.guests import PACKAGES
from vacuum.machine.guest.syslog import with_central_syslog

LOGGERS = ["@@log.example.org:601", "@[2001:db8::1]"]
MULTIPART = b"""From nobody Fri Feb 20 2015
Content-Type: multipart/mixed;
 boundary="===a.b+c=="
MIME-Version: 1.0

--===a.b+c==
Content-Type: text/cloud-boothook

#!/bin/sh
echo first
--===a.b+c==
Content-Type: text/ucernvm

[ucernvm-begin]
resize_rootfs=off
[ucernvm-end]
--===a.b+c==--
"""
READER = """
import sys
sys.path += [sys.argv[1], "/usr/lib/python3/dist-packages"]
from cloudinit import handlers, user_data

def show(_, name, payload, headers):
    print(repr((headers["Content-Type"], payload if isinstance(payload, str) else payload.decode())))

for template in sys.argv[2:]:
    handlers.walk(user_data.UserDataProcessor(None).process(bytes.fromhex(template)), show, None)
"""


@pytest.fixture(scope="module")
def parts_of(tmp_path_factory):
    tree = tmp_path_factory.mktemp("cloud-init")
    for package in (*PACKAGES.glob("cloud-init*.deb"), *PACKAGES.glob("python3-yaml_*.deb")):
        run("dpkg-deb", "--extract", package, tree)
    packages = tree / "usr/lib/python3/dist-packages"
    return lambda template: run(sys.executable, "-c", READER, packages, template.hex()).stdout.splitlines()


@pytest.mark.parametrize(
    "template",
    [
        MULTIPART,
        MULTIPART.replace(b"\n", b"\r\n"),
        gzip.compress(MULTIPART, mtime=0),
        b"#cloud-config\nbootcmd: [echo first]\n",
        "#cloud-config\nruncmd: [echo Zürich 東京]".encode(),
        b"#cloud-boothook\n#!/bin/sh\necho first\n",
        b"#!/usr/bin/python3\nprint('first')\n",
        b"## template: jinja\n#cloud-config\nhostname: {{ v1.local_hostname }}\n",
        b"Content-Type: text/x-shellscript\nMIME-Version: 1.0\n\n#!/bin/sh\necho first\n",
    ],
    ids=["mime", "crlf", "gzip", "config", "accents", "boothook", "python", "jinja", "one-part"],
)
def test_cloud_init_finds_our_hook_and_then_the_same_parts(parts_of, template):
    ours, *theirs = parts_of(with_central_syslog(template, LOGGERS))
    assert ours.startswith("('text/cloud-boothook'")
    assert "@@log.example.org:601" in ours
    assert theirs == parts_of(template)


@pytest.mark.parametrize("first_line", [b"#!/bin/sh\n", b"#! /bin/bash -eux\n", b"#!/usr/bin/env bash\n"])
def test_a_shell_script_gains_one_line(first_line):
    rest = b"echo first\nexit\n[amiconfig]\nplugins=cernvm\n\xff"
    first, ours, theirs = with_central_syslog(first_line + rest, LOGGERS).split(b"\n", 2)
    assert (first + b"\n", theirs) == (first_line, rest)
    assert b"rsyslog" in ours


@pytest.mark.parametrize("template", [b"", b"[amiconfig]\nplugins=cernvm\n"])
def test_a_template_with_no_script_gets_one(template):
    assert with_central_syslog(template, LOGGERS).startswith(b"#!/bin/sh\n")
    assert with_central_syslog(template, LOGGERS).endswith(b"\nexit\n" + template)


def test_with_no_logger_nothing_changes():
    assert with_central_syslog(packed := gzip.compress(MULTIPART), []) == packed
