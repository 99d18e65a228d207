"""A standalone Spark cluster: the head is its master, and drivers run in the members' shells."""

from pathlib import Path
from urllib.parse import urlsplit

from vacuum.addresses import address_towards, main_address
from vacuum.clusters.middleware import Client, one_password
from vacuum.files import write_atomically
from vacuum.glidein.checks import check_reach
from vacuum.glidein.guest import Guest
from vacuum.outcome import Outcome

PACKAGES = ("pyspark", "openjdk>=17,<22")
USAGE = "spark-submit, pyspark and spark-sql use the cluster."

_DAEMON_MB = 256
_SAFE = {
    "spark.authenticate": "true",
    "spark.network.crypto.enabled": "true",
    "spark.network.crypto.saslFallback": "false",
    # These take no password: the first would run anyone's program.
    "spark.master.rest.enabled": "false",
    "spark.master.ui.decommission.allow.mode": "DENY",
    "spark.ui.killEnabled": "false",
    # Two workers on one node have the same address, and cannot see each other's files.
    "spark.shuffle.readHostLocalDisk": "false",
}

credentials = one_password


def lead(guest: Guest) -> Outcome:
    _start(guest, "master.Master", main_address(), {})
    return guest.serve("the master")


def work(guest: Guest) -> Outcome:
    check_reach(address := guest.order.address)
    _, first, *others = guest.order.listen
    # Executors fetch each other's blocks, so they must listen on ports that lead into this guest.
    executors = f"-Dspark.blockManager.port={first} -Dspark.port.maxRetries={len(others)}"
    size = ["--cores", str(guest.cpus), "--memory", f"{max(_DAEMON_MB, guest.memory_mb - _DAEMON_MB)}m"]
    arguments = [*size, "--work-dir", str(guest.subdirectory("work")), f"spark://{address}"]
    _start(
        guest, "worker.Worker", address_towards(_host(address)), {"JAVA_TOOL_OPTIONS": executors}, *arguments
    )
    return guest.serve("the worker")


def connect(client: Client) -> dict[str, str]:
    half, own = len(client.ports) // 2, address_towards(_host(client.address))
    properties = {
        "spark.master": f"spark://{client.address}",
        "spark.driver.host": own,
        "spark.driver.port": client.ports[0],
        "spark.driver.blockManager.port": client.ports[half],
        "spark.port.maxRetries": half - 1,
        "spark.ui.enabled": "false",
    }
    return _configure(client.directory, client.secret, properties) | {"SPARK_LOCAL_IP": own}


def _start(guest: Guest, daemon: str, host: str, environment: dict[str, str], *arguments: str) -> None:
    environment |= _configure(guest.private, guest.order.secret, {})
    environment |= {"SPARK_LOCAL_IP": host, "SPARK_LOCAL_DIRS": str(guest.subdirectory("blocks"))}
    if daemon.startswith("worker"):
        environment["SPARK_DAEMON_MEMORY"] = f"{_DAEMON_MB}m"
    options = ["--host", host, "--port", str(guest.order.listen[0]), "--webui-port", "0", *arguments]
    guest.start(
        *guest.enter, "spark-class", f"org.apache.spark.deploy.{daemon}", *options, environment=environment
    )


def _configure(directory: Path, secret: bytes, properties: dict[str, object]) -> dict[str, str]:
    whole = {**_SAFE, "spark.authenticate.secret": secret.decode(), **properties}
    lines = "".join(f"{name} {value}\n" for name, value in whole.items())
    write_atomically(directory / "spark-defaults.conf", lines.encode())
    return {"SPARK_CONF_DIR": str(directory)}


def _host(address: str) -> str:
    return urlsplit(f"//{address}").hostname or ""
