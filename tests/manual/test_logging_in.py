"""An image is built as the research page says, and a user and the site's admin log in to VMs made from it."""

import shutil
from pathlib import Path

import pytest

from tests.support import manual
from tests.support.commands import run, wait_for
from tests.vm.guests import HERE, PATIENCE

pytestmark = [pytest.mark.vm, pytest.mark.slow, pytest.mark.timeout(1500)]

WAIT = "#!/bin/sh\ntouch /run/waiting; until [ -e /run/go ]; do sleep 1; done; sleep 5\n"


@pytest.fixture(scope="module")
def pool(start_pool):
    return start_pool()


@pytest.fixture(scope="module")
def built(pool):
    """The page's own recipe needs Debian's mirrors, so this is the tests' one."""
    for name in ("analysis.toml", "recipe.toml"):
        shutil.copy(HERE / "recipe.toml", pool.directory / name)
    return manual.run("research", "vacuum image build", cwd=pool.directory).stdout


@pytest.fixture
def key_of():
    """Makes the key that an account's ssh uses by default, and returns its public half."""
    made = []

    def make(user):
        run("mkdir", "-p", "-m", "700", directory := Path(f"~{user}/.ssh").expanduser(), user=user)
        run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", directory / "id_ed25519", user=user)
        made.extend(directory.glob("id_ed25519*"))
        return directory / "id_ed25519.pub"

    yield make
    for path in made:
        path.unlink()


def first_answer(login, **options):
    """To a line that is typed once the guest has started its script."""
    typed = "test -e /run/waiting && echo $(id -un) $(cat /opt/answer) && touch /run/go"
    printed = wait_for(
        lambda: (
            (result := manual.shell(login, input=typed, check=False, **options)).returncode == 0 and result
        ),
        2 * PATIENCE,
    )
    return printed.stdout.splitlines()[-1]


def test_the_image_is_written_beside_its_recipe(pool, built):
    assert built == run("sha256sum", pool.directory / "analysis.qcow2").stdout


def test_a_user_logs_in_to_their_job(pool, built, key_of):
    pool.configure(allow_emulation="true")
    key_of("user")
    (pool.directory / "fit.sh").write_text(WAIT)
    user = {"user": "user", "cwd": pool.directory}
    told = manual.run("research", "vacuum submit analysis.qcow2 fit.sh --ssh-key", **user).stdout
    job = told.split()[2].removesuffix(";")
    assert first_answer(manual.command("research", "vacuum ssh 1234.0", {"1234.0": job}), **user) == "root 42"


def test_the_admin_logs_in_to_a_machine(pool, built, key_of):
    manual.run("virtual-machines", "usermod --shell")
    keys = {"machine_model": "vm-raw", "root_image": pool.directory / "analysis.qcow2"}
    keys["root_public_key"] = shutil.copy(key_of("root"), pool.directory)
    pool.configure(pool.machinetype("debian", WAIT, htcondor_max_machines=1, **keys), allow_emulation="true")
    (machine,) = wait_for(lambda: pool.running("debian"))
    login = manual.command("virtual-machines", "vacuum ssh JOB", {"JOB": machine["RoutedFromJobId"]})
    assert first_answer(login) == "root 42"
