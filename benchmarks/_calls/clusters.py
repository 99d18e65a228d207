"""2 clusters, and an environment of 20 packages."""

from benchmarks._calls import vacuum
from tests.cluster.channel import Channel
from tests.cluster.clusters import Cluster
from tests.support.commands import run, wait_for
from vacuum import site
from vacuum.pressure.state import load_state


def calls(pool, directory, scale):
    channel, names = Channel(directory / "channel"), [f"tool{number}" for number in range(20 * scale)]
    for name in names:
        channel.add(name, "1.0", files={f"share/{name}/{number}": "text" for number in range(50)})
    request = ("--channel", channel.path, "--cache", directory / "cache", "-p", " ".join(names))
    yield vacuum("env --explain", *request)
    yield vacuum("env", *request, "tool0", note="the first time", runs=1)
    yield vacuum("env", *request, "tool0", note="cached")

    pool.configure()
    wait_for(lambda: load_state(site.PRESSURE_DIR).cycled_at > directory.stat().st_mtime)
    first, *others = (Cluster(pool, f"c{scale}-{number}", size=0) for number in range(2 * scale))
    yield vacuum("cluster create", first.file, note="until its head answers", runs=1)
    for cluster in others[1:]:
        cluster.create("--wait", 0)
    yield vacuum("cluster create --wait 0", others[0].file, runs=1)
    yield vacuum("cluster list")
    yield vacuum("cluster show", first.name)
    yield vacuum("cluster resize", first.name, 0)
    yield vacuum("cluster shell", first.name, "--", "true", user="user")
    for cluster in others:
        run("vacuum", "cluster", "delete", cluster.name, "--wait", 0)
    yield vacuum("cluster delete", first.name, note="until it is gone", runs=1)
    wait_for(lambda: not pool.queue())
