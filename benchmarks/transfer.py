"""The plugins beside HTCondor's curl_plugin.

Small files come from a server that waits 20 ms before each answer, which for globus_plugin also stands in for
Globus. The large file comes from nginx.
"""

import statistics
import time

from benchmarks import figure
from benchmarks._plugins import SANDBOX, WORK, download, measure, stand_in
from tests.support.commands import run
from tests.transfer import servers
from tests.transfer.faulty import FaultyServer
from tests.transfer.globus_service import REMOTE
from tests.transfer.plugins import contents, fill

SMALL, LARGE = 2000, 2 * 10**9
CURL = "/usr/libexec/condor/curl_plugin"


def query_seconds(plugin):
    began = time.perf_counter()
    run(plugin, "-classad")
    return time.perf_counter() - began


for plugin in ("parrot_plugin", "globus_plugin"):
    median = statistics.median(query_seconds(plugin) for _ in range(15))
    figure(f"{plugin} -classad", 1000 * median, "ms", at_most=50)

files = {f"file{number}": f"{number:8}" * 512 for number in range(SMALL)}
with FaultyServer(fill(WORK / "small", files)) as web, stand_in("small") as globus:
    web.latency = globus.latency = 0.02
    theirs, _ = download(CURL, f"http://{web.address}", files)
    figure(f"{SMALL:,} files of 4 KiB at 20 ms: curl_plugin", theirs, "s")
    for plugin, url in (
        ("parrot_plugin", f"parrot://http/{web.address}"),
        ("globus_plugin", f"globus://{REMOTE}"),
    ):
        seconds, memory = download(plugin, url, files, **globus.environment)
        assert contents(SANDBOX) == files
        figure(f"  {plugin}", seconds, "s")
        figure("    speed against curl_plugin", theirs / seconds, "x", at_least=4)
        figure("    memory", memory, "MB", at_most=80)

with servers.nginx(WORK / "nginx") as nginx:
    run("fallocate", "--length", LARGE, nginx.root / "large")
    urls = {CURL: f"http://{nginx.address}", "parrot_plugin": f"parrot://http/{nginx.address}"}
    rounds = [[download(plugin, url, ["large"]) for plugin, url in urls.items()] for _ in range(3)]
    assert (SANDBOX / "large").stat().st_size == LARGE
    (theirs, _), (seconds, memory) = map(min, zip(*rounds, strict=True))
    figure("one 2 GB file, best of 3: curl_plugin", theirs, "s")
    figure("  parrot_plugin", seconds, "s")
    figure("    speed against curl_plugin", theirs / seconds, "x", at_least=0.9)
    figure("    memory", memory, "MB", at_most=80)
    (nginx.root / "large").unlink()
    _, memory = measure("parrot_plugin", [(f"{urls['parrot_plugin']}/large", SANDBOX / "large")], "-upload")
    figure("    memory while it uploads that file", memory, "MB", at_most=80)
