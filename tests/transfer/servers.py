"""Real servers, each on a port of the loopback address."""

import contextlib
import shutil
import socket
import subprocess
from pathlib import Path
from types import SimpleNamespace

from tests.support.commands import run, wait_for

AUTHORITIES = Path("/etc/grid-security/certificates")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def open_directory(path):
    path.mkdir(parents=True, exist_ok=True)
    path.chmod(0o777)
    return path


@contextlib.contextmanager
def _serving(command, port, home, **options):
    def listens():
        assert process.poll() is None, (home / "output").read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with (home / "output").open("w") as output:
        process = subprocess.Popen(
            list(map(str, command)), stdin=subprocess.DEVNULL, stdout=output, stderr=output, **options
        )
    try:
        wait_for(listens)
        yield SimpleNamespace(address=f"127.0.0.1:{port}", root=home / "root", log=home / "access.log")
    finally:
        process.terminate()
        process.wait()


def nginx(home):
    port = free_port()
    open_directory(open_directory(home) / "root")
    (home / "nginx.conf").write_text(f"""daemon off; pid {home}/pid; error_log stderr; events {{}}
        http {{ access_log {home}/access.log; client_body_temp_path {home}/bodies; sendfile on;
            server {{ listen 127.0.0.1:{port}; root {home}/root; client_max_body_size 0;
                dav_methods PUT; create_full_put_path on; dav_access user:rw all:r; }} }}""")
    return _serving(["nginx", "-c", home / "nginx.conf"], port, home)


def squid(home):
    port = free_port()
    (open_directory(home) / "squid.conf").write_text(f"""http_port 127.0.0.1:{port}
        acl here dst 127.0.0.1
        http_access allow here
        access_log stdio:{home}/access.log
        cache_log /dev/null
        pid_filename none
        pinger_enable off
        dns_nameservers 127.0.0.1
        shutdown_lifetime 0 seconds\n""")
    return _serving(["squid", "-N", "-f", home / "squid.conf"], port, home)


def chirp(home):
    port, catalogue = free_port(), f"127.0.0.1:{free_port()}"
    root = open_directory(open_directory(home) / "root")
    (root / ".__acl").write_text("address:127.0.0.1 rwlda\n")
    command = ["chirp_server", "-r", root, "-I", "127.0.0.1", "-p", port, "-u", catalogue, "-y", home]
    environment = {"CATALOG_HOST": catalogue, "PATH": "/usr/bin"}
    return _serving([*command, "-a", "address", "-i", "nobody"], port, home, env=environment)


def certificate(home, name, subject, issuer=None, *extensions, days=2):
    """Returns a file with the certificate and its key."""
    command = f"openssl req -x509 -newkey rsa:2048 -noenc -days {days} -config /dev/null".split()
    command += ["-subj", subject, "-keyout", home / f"{name}.key", "-out", home / f"{name}.crt"]
    command += ["-CA", home / f"{issuer}.crt", "-CAkey", home / f"{issuer}.key"] if issuer else []
    run(*command, *(word for extension in extensions for word in ("-addext", extension)))
    both = home / f"{name}.pem"
    both.touch(0o600)
    both.write_text((home / f"{name}.crt").read_text() + (home / f"{name}.key").read_text())
    return both


@contextlib.contextmanager
def gridftp(home):
    """With real GSI: an authority, a host certificate, and a proxy that maps to the account `user`."""
    port = free_port()
    open_directory(open_directory(home) / "root")
    leaf = ("basicConstraints=CA:FALSE", "keyUsage=digitalSignature,keyEncipherment")
    certificate(
        home, "ca", "/O=Test/CN=CA", None, "basicConstraints=critical,CA:TRUE", "keyUsage=keyCertSign"
    )
    certificate(
        home, "host", "/O=Test/CN=localhost", "ca", "subjectAltName=DNS:localhost,IP:127.0.0.1", *leaf
    )
    certificate(home, "user", "/O=Test/CN=User", "ca", *leaf)
    delegated = "proxyCertInfo=critical,language:id-ppl-inheritAll"
    proxy = certificate(home, "proxy", "/O=Test/CN=User/CN=1", "user", delegated, *leaf)
    proxy.write_text(proxy.read_text() + (home / "user.crt").read_text())
    AUTHORITIES.mkdir(parents=True, exist_ok=True)
    trusted = (
        AUTHORITIES / f"{run('openssl', 'x509', '-hash', '-noout', '-in', home / 'ca.crt').stdout.strip()}.0"
    )
    shutil.copy(home / "ca.crt", trusted)
    policy = trusted.with_suffix(".signing_policy")
    policy.write_text(
        "access_id_CA X509 '/O=Test/CN=CA'\npos_rights globus CA:sign\ncond_subjects globus '\"/O=Test/*\"'\n"
    )
    (home / "gridmap").write_text('"/O=Test/CN=User" user\n')
    environment = {
        "X509_USER_CERT": home / "host.crt",
        "X509_USER_KEY": home / "host.key",
        "GRIDMAP": home / "gridmap",
    }
    command = ["/usr/sbin/globus-gridftp-server", "-p", port, "-disable-usage-stats", "-rp", f"RW{home}/root"]
    command += ["-control-interface", "127.0.0.1", "-data-interface", "127.0.0.1"]
    command += ["-l", home / "access.log", "-d", "ERROR,WARN,INFO"]
    try:
        with _serving(command, port, home, env=environment) as server:
            server.proxy, server.url = proxy, f"gsiftp://localhost:{port}{server.root}"
            yield server
    finally:
        trusted.unlink()
        policy.unlink()


@contextlib.contextmanager
def small_disk(path, size="200k"):
    run("mount", "-t", "tmpfs", "-o", f"size={size},mode=777", "small", open_directory(path))
    try:
        yield path
    finally:
        run("umount", "--lazy", path)
