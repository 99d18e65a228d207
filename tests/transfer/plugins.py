"""Calling a plugin as HTCondor's starter does, with HTCondor's own library for the ads."""

import os
from types import SimpleNamespace

import classad2

from tests.support.commands import run

AWKWARD = ("with space", "100%", "a%20b", "no#1", "größe-日本", "[x]*", "q'uo\"te")
QUICK = {f"{name}_RETRY_SECONDS": "0.01" for name in ("PARROT", "GLOBUS")}


def write_infile(path, pairs):
    ads = (classad2.ClassAd({"Url": url, "LocalFileName": str(local)}) for url, local in pairs)
    path.write_text("".join(map(repr, ads)))


def call(plugin, directory, pairs, *, upload=False, **environment):
    """Checks that each file has one result and that the exit status agrees. Results keep their order."""
    pairs = [(url, str(local)) for url, local in pairs]
    infile, outfile = directory / "plugin.in", directory / "plugin.out"
    write_infile(infile, pairs)
    outfile.write_text(" " * 19264)
    command = [plugin, "-infile", infile, "-outfile", outfile, *["-upload"] * upload]
    process = run(*command, check=False, env=os.environ | QUICK | environment)
    with outfile.open() as stream:
        ads = list(classad2.parseAds(stream, classad2.Parser.New))
    by_names = {(ad["TransferUrl"], ad["TransferFileName"]): ad for ad in ads}
    assert len(ads) == len(pairs), process.stderr
    ads = [by_names[pair] for pair in pairs]
    errors = [ad["TransferError"] for ad in ads if not ad["TransferSuccess"]]
    assert process.returncode == bool(errors)
    return SimpleNamespace(
        ads=ads, errors=errors, everything=outfile.read_text() + process.stdout + process.stderr
    )


def kinds(ad):
    """The type of the last error, and its finer type."""
    last = ad["TransferErrorData"][-1]
    return last["ErrorType"], last.get("FailureType")


def fill(directory, files):
    for name, content in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(content)
    return directory


def contents(directory):
    """Every file below, hidden drafts included, but not a server's own."""
    files = (path for path in directory.rglob("*") if path.is_file(follow_symlinks=False))
    return {
        str(path.relative_to(directory)): path.read_text()
        for path in files
        if not path.name.startswith((".growfs", ".__acl"))
    }


def software(directory):
    """A small tree with all that a real one has."""
    fill(
        directory,
        {"bin/hello": '#!/bin/sh\ncat "${0%/*}/../lib/current"\n', "lib/v1": "hello\n", "empty": ""},
    )
    fill(
        directory / "names", {name: name for name in AWKWARD if '"' not in name}
    )  # make_growfs uses a shell.
    (directory / "bin/hello").chmod(0o755)
    os.utime(directory / "lib/v1", (10**9, 10**9))
    (directory / "lib/current").symlink_to("v1")
    (directory / "absolute").symlink_to(directory / "lib")
    (directory / "var").mkdir()
    return directory
