"""3 targets, on a Slurm behind sshd. A bundle has no size to choose."""

from benchmarks._calls import vacuum
from tests.support.commands import run
from tests.support.slurm import LOGIN, authorize, slurm_site


def calls(pool, directory, scale):
    if scale == 1:
        for kind in ("tar.gz", "rpm", "deb"):
            yield vacuum(f"bundle --format {kind}", "--output", directory, runs=1)
    first, *others = names = [f"site{scale}-{number}" for number in range(3 * scale)]
    with slurm_site():
        for name in others:
            run("vacuum", "target", "add", name, "--batch", "slurm", "--login", LOGIN, check=False)
        yield vacuum("target add", first, "--batch", "slurm", "--login", LOGIN, runs=1, check=False)
        authorize(run("vacuum", "target", "key", first).stdout)
        run("rm", "-rf", "/home/guest/.htcondor-vacuum")
        yield vacuum("target check", first, note="installing the bundle", runs=1)
        yield vacuum("target check", first)
        yield vacuum("target key", first)
        yield vacuum("target set", first, "--max-pending", 5)
        yield vacuum("target group", "all", *names)
        yield vacuum("target list")
        run("vacuum", "target", "remove", "all")
        yield vacuum("target remove", first, runs=1)
