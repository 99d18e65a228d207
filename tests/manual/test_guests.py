"""The pages' machines, tried with no pool, and the lines that their guests are to run."""

from pathlib import Path

import pytest

from tests.docker import engines
from tests.support import manual
from tests.support.commands import vacuum
from tests.support.pool import section
from tests.support.web import WebServer
from tests.vm.guests import PRELUDE, debian_guest, small_guests
from vacuum.testbed.pool import EXPERIMENT_ADDRESS


@pytest.fixture
def web():
    with WebServer() as web:
        yield web


@pytest.fixture
def token(public_path):
    """The section that gives the type `atlas` a token."""
    (path := public_path / "token").write_text("a-token\n")
    return manual.block("credentials", "[machinetype atlas]", {"/run/tokens/atlas-pilot": path})


@pytest.mark.parametrize("tasks", [0, 2])
def test_the_guides_pilot_does_its_tasks(image, public_path, tasks):
    pilot = manual.block("experiments", "#!/bin/sh", {"take-one-task": f"[ $count -lt {tasks} ]"})
    (public_path / "pilot.sh").write_text(pilot)
    (public_path / "mine.conf").write_text(
        manual.block("experiments", "[machinetype mine]", {"/path/to/image.sif": image})
    )
    expected = "200 Did 2 tasks\n" if tasks else manual.output("experiments", "vacuum run mine")
    assert manual.run("experiments", "vacuum run mine", cwd=public_path).stdout == expected


def test_a_container_reads_its_token(config, token, image, public_path):
    line = manual.command("credentials", "token=$(cat")
    (pilot := public_path / "pilot").write_text(
        f"#!/bin/sh\n{line}\necho 200 $token >$JOBOUTPUTS/shutdown_message\n"
    )
    keys = {"machine_model": "singularity", "root_image": image, "user_data": pilot}
    config.write_text(token + section("machinetype atlas", **keys))
    assert vacuum("run", "atlas").stdout == "200 a-token\n"


@pytest.mark.vm
@pytest.mark.slow
@pytest.mark.timeout(1500)
def test_a_vm_reads_its_token(config, token, public_path):
    (pilot := public_path / "pilot").write_text(f"""#!/bin/sh
        {manual.command("credentials", "token=$(curl")}
        echo 200 $token >/message
        curl --upload-file /message ##user_data_joboutputs_url##/shutdown_message
        poweroff -f\n""")
    keys = {"machine_model": "vm-raw", "root_image": debian_guest(), "user_data": pilot}
    config.write_text(
        token + section("machinetype atlas", **keys) + section("settings", allow_emulation="true")
    )
    assert vacuum("run", "atlas").stdout == "200 a-token\n"


@pytest.mark.docker
def test_the_containers_pages_type_runs(config, web, image, public_path):
    pilot = "#!/bin/sh\nls /cvmfs; touch /scratch/a && echo 200 Ran >$JOBOUTPUTS/shutdown_message\n"
    web.pages["/lhcb/user_data"] = (200, {}, pilot.encode())
    Path("/cvmfs/lhcb.cern.ch").mkdir(parents=True)
    try:
        with engines.registry(), engines.dockerd() as socket:
            names = {
                "docker://registry.example.org/lhcb/pilot:stable": engines.publish(socket, image, "pilot"),
                "https://example.org": web.url,
            }
            config.write_text(manual.block("containers", "[machinetype lhcb]", names))
            result = manual.run("containers", "vacuum run lhcb")
    finally:
        Path("/cvmfs/lhcb.cern.ch").rmdir()
    assert (result.stdout, "lhcb.cern.ch\n" in result.stderr) == ("200 Ran\n", True)


@pytest.mark.vm
def test_the_vm_pages_type_runs(config, web, public_path):
    web.pages["/atlas/cernvm.iso"] = (200, {}, (small_guests() / "small.iso").read_bytes())
    web.pages["/atlas/user_data"] = (200, {}, f"{PRELUDE}echo Looking for work; say 300 None\n".encode())
    (key := public_path / "root.pub").write_text("ssh-ed25519 AAAAC3NzaC1lZDI1NTE5 admin@example.org\n")
    names = {"https://example.org": web.url, "/etc/vacuum.d/root.pub": key}
    names |= dict.fromkeys(("log1.example.org", "log2.example.org"), EXPERIMENT_ADDRESS)
    config.write_text(
        manual.block("virtual-machines", "[settings]", names) + section("settings", allow_emulation="true")
    )
    result = manual.run("virtual-machines", "vacuum run atlas", errors="replace")
    assert (result.stdout, "Looking for work" in result.stderr) == ("300 None\n", True)
