"""A stand-in for the default conda channel, reached as a site's HTTPS proxy would be."""

import contextlib
import functools
import ssl
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import rattler

from tests.cluster.channel import Channel
from tests.transfer.servers import certificate
from vacuum.environments.request import DEFAULT_CHANNEL


class _Handler(SimpleHTTPRequestHandler):
    def do_CONNECT(self):
        """Nothing is passed on: this server answers inside the tunnel."""
        self.send_response(200)
        self.end_headers()
        with self.server.tls.wrap_socket(self.connection, server_side=True) as tunnel:
            _Handler(tunnel, self.client_address, self.server, directory=self.directory)

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def default_channel(directory):
    """Yields an empty channel, and the environment in which it is the default one."""
    url = urlsplit(rattler.Channel(DEFAULT_CHANNEL).base_url)
    certificate(directory, "ca", "/CN=CA", None, "basicConstraints=critical,CA:TRUE", "keyUsage=keyCertSign")
    identity = certificate(directory, "host", "/CN=Mirror", "ca", f"subjectAltName=DNS:{url.hostname}")
    handler = functools.partial(_Handler, directory=directory / "root")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        server.tls.load_cert_chain(identity)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        proxy, authority = f"http://127.0.0.1:{server.server_port}", str(directory / "ca.crt")
        try:
            yield Channel(directory / f"root{url.path}"), {"HTTPS_PROXY": proxy, "SSL_CERT_FILE": authority}
        finally:
            server.shutdown()
