"""10 machine types with a template of 20 kB each, and a simulated week of 1,000 slots."""

import os
import time
from pathlib import Path

from benchmarks._calls import timed, vacuum
from tests.support.commands import run, wait_for
from tests.support.pool import PRINT_FORMAT
from vacuum import site


def calls(pool, directory, scale):
    yield vacuum("--version")
    yield vacuum("--help")
    yield vacuum("install --dry-run")
    script = "say 300 None\n" + "# ##user_data_space##\n" * 1000 * scale
    types = [pool.machinetype(f"t{n}", script, htcondor_requirements="false") for n in range(10 * scale)]
    pool.configure(*types, path=(config := directory / "vacuum.conf"))
    given = ("--config", config)

    yield vacuum("pressure --once", *given)
    wait_for(lambda: len(pool.queue("RoutedFromJobId isnt undefined")) == len(types), 300)
    run("vacuum", "pressure", "--once", *given)
    for words in ("status", "why t0", "metrics", "check", "routes", "render t0", "run t0"):
        yield vacuum(words, *given)
    yield "condor_q -pr vacuum.cpf", timed("condor_q", "-allusers", "-pr", PRINT_FORMAT)
    for typed in ("st", f"why --config {config} t"):
        place = {"COMP_WORDS": f"vacuum {typed}", "COMP_CWORD": str(len(typed.split()))}
        seconds = timed("vacuum", env=os.environ | place | {"_VACUUM_COMPLETE": "bash_complete"})
        yield f"completion of a {'type' if ' ' in typed else 'command'}", seconds
    yield "vacuum-route-writer, from request to routes", _routing_seconds()
    run("condor_rm", "vacuum")
    wait_for(lambda: not pool.queue())
    yield vacuum("uninstall --dry-run")

    workload = Path(__file__).parents[2] / "examples/workload.csv"
    yield vacuum("simulate", "--workload", workload, "--policy", "vacuum", "--slots", 1000 * scale)


def _routing_seconds():
    request, routes = site.PRESSURE_DIR / "routes.json", site.STATE_DIR / "routes.conf"
    began = time.time()
    request.write_text(request.read_text().replace('"generation":0', '"generation":1'))
    wait_for(lambda: routes.stat().st_mtime > began)
    return routes.stat().st_mtime - began
