"""A web server for a directory, which can be made slow or made to misbehave."""

import contextlib
import os
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote_to_bytes, urlsplit


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def setup(self):
        super().setup()
        self.server.connections += 1

    def handle(self):
        with contextlib.suppress(OSError):
            super().handle()

    def log_message(self, *_):
        pass

    def answer(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in ({"Content_Length": len(body)} | headers).items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body)

    def serve(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.name = os.fsdecode(unquote_to_bytes(urlsplit(self.path).path))
        self.server.requests.append((self.command, self.name, self.headers))
        time.sleep(self.server.latency)
        self.server.respond(self)

    do_GET = do_PUT = do_POST = do_MKCOL = serve

    def serve_file(self, file, fault=None):
        """As a WebDAV server would. A fault is a status, a URL to redirect to, or one of the words below."""
        content = file.read_bytes() if self.command == "GET" and file.is_file() else None
        match fault:
            case int():
                self.answer(fault, b"<html>Sorry</html>")
            case "drop":
                self.close_connection = True
            case "cut" | "stall" | "drip":
                self.answer(200, content[: len(content) // 2], Content_Length=len(content))
                while fault != "cut" and not self.server.closing.wait(0.05):
                    self.wfile.write(b"." * (fault == "drip"))
                self.close_connection = True
            case "corrupt":
                self.answer(200, bytes([content[0] ^ 1]) + content[1:])
            case str():
                self.answer(302, Location=fault)
            case _ if self.command == "GET":
                self.answer(404 if content is None else 200, content or b"")
            case _ if not file.parent.is_dir():
                self.answer(409)
            case _:
                file.write_bytes(self.body) if self.command == "PUT" else file.mkdir(exist_ok=True)
                self.answer(201)


class FaultyServer(ThreadingHTTPServer):
    """`faults` maps a path to the faults of its next requests."""

    request_queue_size = 256

    def __init__(self, root, host="127.0.0.1", tls=None, port=0):
        super().__init__((host, port), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        root.mkdir(exist_ok=True)
        self.root, self.address = root, f"{host}:{self.server_port}"
        self.faults, self.requests, self.latency, self.connections = {}, [], 0, 0
        self.closing = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def next_fault(self, name):
        return self.faults[name].pop(0) if self.faults.get(name) else None

    def respond(self, handler):
        handler.serve_file(self.root / handler.name[1:], self.next_fault(handler.name))

    def count(self, name):
        return sum(name == asked for _, asked, _ in self.requests)
