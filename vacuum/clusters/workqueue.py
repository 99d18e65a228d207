"""A Work Queue cluster: the head is a catalog, in which workers find the members' managers."""

from vacuum.clusters.middleware import Client, one_password
from vacuum.files import write_atomically
from vacuum.glidein.checks import check_reach
from vacuum.glidein.guest import Guest
from vacuum.outcome import Outcome

PACKAGES = ("ndcctools",)
USAGE = "makeflow uses the cluster's workers. A manager of your own needs the file $WORK_QUEUE_PASSWORD_FILE."

credentials = one_password


def lead(guest: Guest) -> Outcome:
    port = guest.order.listen[0]
    # Unless told otherwise, a catalog reports itself to its makers' public one.
    own = f"127.0.0.1:{port}"
    options = ["--port", str(port), "--update-host", own, "--history", str(guest.subdirectory("history"))]
    guest.start(*guest.enter, "catalog_server", *options, "--lifetime", "180", environment=_catalog(own))
    return guest.serve("the catalog")


def work(guest: Guest) -> Outcome:
    order = guest.order
    check_reach(order.address)
    options = {
        "manager-name": f"^{order.cluster}$",
        "password": guest.keep_secret("password", order.secret),
        "workdir": guest.subdirectory("work"),
        "cores": guest.cpus,
        "memory": guest.memory_mb,
        "disk": guest.disk_mb,
        "gpus": 0,
        # A worker goes by the catalog's answer for a minute. Ending and starting again makes it ask.
        "connect-timeout": 5,
        "max-backoff": 2,
    }
    command = [*guest.enter, "work_queue_worker", *(f"--{name}={value}" for name, value in options.items())]
    guest.start(*command, environment=_catalog(order.address))
    return guest.serve("the worker", is_restarted=True)


def connect(client: Client) -> dict[str, str]:
    write_atomically(password := client.directory / "password", client.secret)
    client.add_arguments("makeflow", "-T", "wq", "-N", client.cluster, "--password", password, "-p", "0")
    return _catalog(client.address) | {
        "WORK_QUEUE_NAME": client.cluster,
        "WORK_QUEUE_PASSWORD_FILE": str(password),
        "WORK_QUEUE_LOW_PORT": str(client.ports[0]),
        "WORK_QUEUE_HIGH_PORT": str(client.ports[-1]),
    }


def _catalog(address: str) -> dict[str, str]:
    return {"CATALOG_HOST": address, "CATALOG_UPDATE_PROTOCOL": "tcp"}
