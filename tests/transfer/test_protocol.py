import os
import signal
import subprocess

import classad2
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import manual
from tests.support.commands import run, wait_for
from tests.transfer.plugins import contents, fill, kinds, write_infile
from tests.transfer.servers import small_disk
from transfer_plugins import ads

pytestmark = pytest.mark.transfer

TEXT = st.text(st.characters(codec="utf-8", exclude_characters="\0") | st.sampled_from("\"\\[];='\n"))


@pytest.mark.parametrize(
    ("plugin", "schemes"), [("parrot", "parrot"), ("globus", "globus,globusonline,gsiftp")]
)
def test_the_query_names_the_schemes_and_imports_no_library(plugin, schemes):
    result = run(f"{plugin}_plugin", "-classad", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    ad = classad2.parseOne(result.stdout)
    assert (ad["PluginType"], ad["SupportedMethods"], ad["ProtocolVersion"]) == ("FileTransfer", schemes, 4)
    assert not {"urllib3", "globus_sdk", "argparse"} & set(result.stderr.split())


def test_a_node_without_the_gridftp_client_does_not_offer_gsiftp():
    assert "gsiftp" not in run("globus_plugin", "-classad", env={"PATH": "/opt/vacuum/bin"}).stdout


@given(TEXT, TEXT)
def test_any_text_is_read_as_htcondor_writes_it(url, noise):
    ad = repr(classad2.ClassAd({"Url": url, "PluginData": {"Url": noise, "List": [noise, 1]}}))
    assert list(ads.read_strings((ad * 2).encode())) == [{"url": url}] * 2


@given(TEXT)
def test_any_text_is_written_as_htcondor_reads_it(text):
    assert classad2.ClassAd(ads.unparse({"Text": text}))["Text"] == text


@pytest.mark.parametrize(
    "form",
    [
        '[ PluginData = [ a = 1 ] ][ Protocol = "parrot"; parrot_PluginData = "x" ]'
        '[ Url = "{}"; LocalFileName = "{}" ]',
        '[ PluginData = [ Url = "no" ]; URL = "{}"; localfilename = "{}" ]',
        '[\r\n  Url = "{}";\r\n  LocalFileName = "{}";\r\n]\r\n',
    ],
    ids=["version 4", "version 2", "typed by hand"],
)
def test_each_form_of_input_is_served(web, sandbox, tmp_path, form):
    fill(web.root, {"a": "text"})
    (tmp_path / "in").write_text(form.format(f"{web.http}/a", sandbox / "a"))
    run("parrot_plugin", "-infile", tmp_path / "in", "-outfile", tmp_path / "out")
    (ad,) = classad2.parseAds((tmp_path / "out").read_text())
    assert (ad["TransferSuccess"], ad["TransferTotalBytes"], ad["TransferProtocol"]) == (True, 4, "parrot")
    assert contents(sandbox) == {"a": "text"}


@pytest.mark.parametrize("text", ['[ Url = "parrot://x', "Url = 1", '[ Url = "parrot://http/a/b" ]'])
def test_bad_input_still_gives_a_result_so_that_the_job_is_held(tmp_path, text):
    (tmp_path / "in").write_text(text)
    assert run(
        "parrot_plugin", "-infile", tmp_path / "in", "-outfile", tmp_path / "out", check=False
    ).returncode
    (ad,) = classad2.parseAds((tmp_path / "out").read_text())
    assert kinds(ad) == ("Parameter", None)


def test_by_hand_files_and_directories_go_both_ways(web, sandbox, tmp_path):
    files = {"a": "1", "deep/er/b": "2"}
    run("parrot_plugin", fill(tmp_path / "source", files), f"{web.http}/up")
    run("parrot_plugin", tmp_path / "source/a", f"{web.http}/into/")
    assert contents(web.root) == {"up/a": "1", "up/deep/er/b": "2", "into/a": "1"}
    run("parrot_plugin", f"{web.http}/up/a", sandbox)
    run("parrot_plugin", f"{web.http}/up/a", "named", cwd=sandbox)
    assert contents(sandbox) == {"a": "1", "named": "1"}


def test_the_pages_download_lands_in_the_current_directory(web, sandbox):
    fill(web.root, {"a.dat": "text"})
    manual.run("plugins", "parrot_plugin parrot://", {"www.example.org": web.address}, cwd=sandbox)
    assert contents(sandbox) == {"a.dat": "text"}


def test_a_download_does_not_replace_a_pipe_or_a_device(web, sandbox):
    fill(web.root, {"a": "text"})
    os.mkfifo(sandbox / "pipe")
    assert "is not a file" in run("parrot_plugin", f"{web.http}/a", sandbox / "pipe", check=False).stderr
    assert (sandbox / "pipe").is_fifo()


def test_by_hand_a_failure_is_one_line(web, sandbox):
    result = run("parrot_plugin", f"{web.http}/gone", sandbox, check=False)
    assert (result.returncode, result.stderr) == (1, f"cannot download {web.http}/gone: HTTP 404 Not Found\n")


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("parrot://ftp/127.0.0.1/a", "the service must be"),
        ("parrot://http//a", "needs HOST"),
        ("parrot://http/127.0.0.1:99999/a", "needs HOST"),
        ("parrot://http/127.0.0.1:1/a/../b", "may not contain .."),
        ("parrot://http/127.0.0.1:1/a/", "cannot list a directory"),
        ("name+parrot://http/127.0.0.1:1/a", "only to parrot://https/"),
        ("globus://x/a", "does not serve"),
        ("nonsense", "not a URL"),
    ],
)
def test_a_bad_url_fails_alone(parrot, web, sandbox, url, cause):
    fill(web.root, {"a": "text"})
    bad, good = parrot([(url, sandbox / "bad"), (f"{web.http}/a", sandbox / "a")]).ads
    assert cause in bad["TransferError"]
    assert kinds(bad) == ("Parameter", None)
    assert good["TransferSuccess"]


@pytest.mark.parametrize(
    "setting", [{"PARROT_PARALLEL": "many"}, {"PARROT_ATTEMPTS": "0"}, {"PARROT_PROXIES": "a://b"}]
)
def test_a_bad_setting_is_named(parrot, web, sandbox, setting):
    (error,) = parrot([(f"{web.http}/a", sandbox / "a")], **setting).errors
    assert f"{next(iter(setting))} must be" in error


def test_a_full_disk_is_reported_on_that_disk(web, tmp_path):
    fill(web.root, {"big": "x" * 10**6})
    with small_disk(tmp_path / "disk") as disk:
        write_infile(disk / "in", [(f"{web.http}/big", disk / "big")])
        (disk / "out").write_text(" " * 19264)
        run("dd", "if=/dev/zero", f"of={disk}/filler", check=False)
        assert run("parrot_plugin", "-infile", disk / "in", "-outfile", disk / "out", check=False).returncode
        (ad,) = classad2.parseAds((disk / "out").read_text())
        assert kinds(ad) == ("Transfer", "NoSpace")
        assert {path.name for path in disk.iterdir()} == {"in", "out", "filler"}


def test_sigterm_leaves_no_partial_file(web, sandbox):
    fill(web.root, {"a": "x" * 10**6})
    web.faults["/a"] = ["drip"]
    with subprocess.Popen(
        ["parrot_plugin", f"{web.http}/a", sandbox / "a"], stderr=subprocess.PIPE
    ) as plugin:
        wait_for(lambda: contents(sandbox))
        assert not (sandbox / "a").exists()
        plugin.send_signal(signal.SIGTERM)
        assert b"told to stop" in plugin.stderr.read()
    assert contents(sandbox) == {}


def test_root_does_not_work_for_a_job(parrot, web, sandbox):
    os.chown(sandbox, 1234, 1234)
    (error,) = parrot([(f"{web.http}/a", sandbox / "a")], _CONDOR_JOB_AD=f"{sandbox}/.job.ad").errors
    assert "RUN_FILETRANSFER_PLUGINS_WITH_ROOT" in error
