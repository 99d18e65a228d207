"""A pool with hooks and slot users of its own."""

from pathlib import Path

import pytest

from tests.support.commands import run, wait_for
from tests.support.pool import condor_version, outcome

pytestmark = pytest.mark.pool

HOOK, CALLS = Path("/usr/local/bin/site-hook"), Path("/srv/site-hook-calls")


@pytest.mark.parametrize("knob", ["STARTER_DEFAULT_JOB_HOOK_KEYWORD", "STARTER_JOB_HOOK_KEYWORD"])
def test_the_sites_hooks_and_ordinary_jobs_are_untouched(start_pool, image, knob):
    for name in ("prepare", "update"):
        script = Path(f"{HOOK}-{name}")
        script.write_text(f"""#!/bin/sh\necho {name} $* $(id -un) $(sed -n 's/^Owner = //p') >>{CALLS}\n""")
        script.chmod(0o755)
    CALLS.write_text("")
    CALLS.chmod(0o666)
    Path("/srv/post").mkdir(exist_ok=True)
    Path("/srv/post").chmod(0o777)
    Path("/srv/post/ran").unlink(missing_ok=True)
    pool = start_pool(f"""
        {knob} = SITE
        SITE_HOOK_PREPARE_JOB = {HOOK}-prepare
        SITE_HOOK_PREPARE_JOB_ARGS = site-argument
        SITE_HOOK_UPDATE_JOB_INFO = {HOOK}-update
        STARTER_INITIAL_UPDATE_INTERVAL = 1
        STARTER_ALLOW_RUNAS_OWNER = false
    """)
    try:
        pool.configure(
            pool.machinetype(
                "guest", "sleep 3; say 300 $(id -u)", machine_model="singularity", root_image=image
            )
        )
        pool.submit("""
            executable = /usr/bin/id
            arguments = -un
            output = id.out
            should_transfer_files = yes
            +PostCmd = "/usr/bin/touch"
            +PostArguments = "/srv/post/ran"
            queue
        """)
        machine = pool.first_ended("guest")
        assert outcome(machine) == f"300 {run('id', '-u', 'vacuum').stdout.strip()}"
        assert machine["NumJobStarts"] == 1

        wait_for(lambda: pool.history('Owner == "user"'))
        assert (pool.directory / "id.out").read_text() == "nobody\n"
        # Before 25.11 HTCondor runs every job's PostCmd, with or without the vacuum.
        assert Path("/srv/post/ran").exists() == (condor_version() < (25, 11))
        calls = CALLS.read_text().splitlines()
        assert calls.count('prepare site-argument vacuum "vacuum"') == 1
        assert calls.count('prepare site-argument nobody "user"') == 1
        assert 'update vacuum "vacuum"' in calls
    finally:
        pool.stop()
