"""An experiment's central service: its template, and a queue of tasks that only its pilots see."""

import threading
from collections import deque
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, override

from vacuum.testbed.pool import EXPERIMENT_ADDRESS

PILOT = Path(__file__).with_name("user_data")


class Experiment(ThreadingHTTPServer):
    request_queue_size = 512

    def __init__(self) -> None:
        super().__init__((EXPERIMENT_ADDRESS, 0), _Handler)
        self.url = f"http://{EXPERIMENT_ADDRESS}:{self.server_port}"
        self.template = PILOT.read_bytes()
        self.waiting = deque[str]()
        self.total = 0
        self.finished: list[int] = []
        self.pilots: set[str] = set()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def add_tasks(self, count: int, seconds: float) -> None:
        self.waiting += [f"{number} {seconds}" for number in range(self.total, self.total + count)]
        self.total += count

    @property
    def is_done(self) -> bool:
        """Every task has been finished, and none twice."""
        return sorted(self.finished) == list(range(self.total))


class _Handler(BaseHTTPRequestHandler):
    server: Experiment

    def do_GET(self) -> None:
        if self.path == "/user_data":
            self._reply(self.server.template)
        else:
            self.send_error(404)

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        if self.path == "/finish":
            self.server.finished.append(int(body))
            self._reply(b"")
            return
        self.server.pilots.add(body)
        try:
            self._reply(self.server.waiting.popleft().encode())
        except IndexError:
            self._reply(b"")

    def _reply(self, content: bytes) -> None:
        self.send_response(200)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    @override
    def log_message(self, format: str, *args: Any) -> None:
        pass
