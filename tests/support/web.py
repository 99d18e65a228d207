"""A web server whose replies a test sets."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from vacuum.testbed.pool import EXPERIMENT_ADDRESS


class WebServer(ThreadingHTTPServer):
    """`pages` maps a path to `(status, headers, body)`, or to a function of the request handler."""

    def __init__(self, address=EXPERIMENT_ADDRESS):
        super().__init__((address, 0), _Handler)
        self.url = f"http://{address}:{self.server_port}"
        self.pages = {}
        self.requests = []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.path, self.headers))
        page = self.server.pages.get(self.path, (404, {}, b"<html>Not found</html>"))
        if callable(page):
            return page(self)
        status, headers, body = page
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        return self.wfile.write(body)

    def log_message(self, *_):
        pass
