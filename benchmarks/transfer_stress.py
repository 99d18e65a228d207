"""As many files as in the 2012 stress test of the Globus Online plugin, with faults.

globus_plugin sends them to the stand-in for a collection's HTTPS server and fetches them again. Each way,
2% of the files meet one or two faults: an error status, a dropped connection or a body that is cut short.
"""

import random

from benchmarks import figure
from benchmarks._plugins import SANDBOX, WORK, download, measure, stand_in
from tests.transfer.globus_service import REMOTE
from tests.transfer.plugins import QUICK, contents, fill

STRESS = 16_359

chance = random.Random(1)
files = {f"output{number}": chance.randbytes(512).hex() for number in range(STRESS)}
with stand_in("stress") as globus:

    def inject(faults):
        unlucky = chance.sample(list(files), STRESS // 50)
        globus.faults = {f"/https/{name}": chance.choices(faults, k=chance.randint(1, 2)) for name in unlucky}
        return sum(map(len, globus.faults.values()))

    settings, url = globus.environment | QUICK, f"globus://{REMOTE}"
    source, injected = fill(WORK / "outputs", files), inject([429, 500, 503, "drop"])
    up, up_memory = measure(
        "globus_plugin", [(f"{url}/{name}", source / name) for name in files], "-upload", **settings
    )
    injected += inject([429, 500, 503, "drop", "cut"])
    down, down_memory = download("globus_plugin", url, files, **settings)
    assert not any(globus.faults.values())
    lost = len(files.items() ^ contents(SANDBOX).items())
    figure(f"{STRESS:,} files up and down with {injected} faults: lost or changed", lost, "files", at_most=0)
    figure("  time", up + down, "s")
    figure("  memory", max(up_memory, down_memory), "MB", at_most=80)
