"""2,000 files of 5 kB, from nginx on this host or from the stand-in for Globus."""

import os
import shutil

from benchmarks._calls import timed, vacuum, write_tree
from benchmarks._plugins import SANDBOX, download, measure, stand_in
from tests.transfer import servers
from tests.transfer.globus_service import REMOTE, SITE


def calls(pool, directory, scale):
    if scale == 1:
        for program in ("parrot_plugin", "globus_plugin", "parrot_exec"):
            yield vacuum(f"pack {program}", directory)
    cache = {"PARROT_CACHE": str(servers.open_directory(directory / "cache"))}
    with servers.nginx(directory / "nginx") as nginx:
        names = write_tree(nginx.root / "tree", 2000 * scale)
        yield vacuum("publish", nginx.root / "tree")
        place = f"{nginx.address}/tree"
        flat = [(name, SANDBOX / name.replace("/", "-")) for name in names]
        for plugin, url in (
            ("/usr/libexec/condor/curl_plugin", "http:/"),
            ("parrot_plugin", "parrot://http"),
        ):
            pairs = [(f"{url}/{place}/{name}", local) for name, local in flat]
            yield f"{plugin.rpartition('/')[2]}, each file by its URL", measure(plugin, pairs)[0]
        pairs = [(url.replace("/tree/", "/uploads/"), local) for url, local in pairs]
        yield "parrot_plugin, uploading them", measure("parrot_plugin", pairs, "-upload")[0]
        for state in ("cold", "warm"):
            seconds, _ = download("parrot_plugin", f"parrot://grow/{nginx.address}", ["tree"], **cache)
            yield f"parrot_plugin, as a {state} tree", seconds
        for options in ((), ("--prefetch",)):
            command = ("parrot_exec", *options, "-M", f"/cdf=parrot://grow/{place}")
            seconds = timed(*command, "cat", "/cdf/0/0", env=os.environ | cache)
            yield " ".join(("parrot_exec", *options)) + ", reading one file of the warm tree", seconds

    with stand_in(f"remote{scale}") as globus:
        shutil.copytree(nginx.root / "tree", globus.root / "tree")
        seconds, _ = download("globus_plugin", f"globus://{REMOTE}", ["tree"], **globus.environment)
        yield "globus_plugin, as a directory", seconds
        area = servers.open_directory(SANDBOX.with_name(f"staging{scale}"))
        environment = globus.environment | {
            "GLOBUS_SITE_COLLECTION": SITE,
            "GLOBUS_SITE_ROOT": str(SANDBOX.parent),
            "GLOBUS_STAGING": str(area),
            "GLOBUS_HAND_OFF": "true",
        }
        pairs = [(f"globus://{REMOTE}/out", SANDBOX / "tree")]
        yield "globus_plugin, handing them off", measure("globus_plugin", pairs, "-upload", **environment)[0]
        yield vacuum("staged --wait", area, env=os.environ | environment, runs=1)
    shutil.rmtree(directory)
