"""One run of a plugin: its parallelism, retries, stall detection, deadline and results."""

import random
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from transfer_plugins.failures import Cause, TransferError, explain
from transfer_plugins.settings import Settings
from transfer_plugins.urls import Request

CHUNK = 2**18
_LEAST_BYTES = 1024  # Fewer than this in the stall time is a stall.
_LONGEST_PAUSE = 60
_FAILURES_IN_A_ROW = 20  # Of files, each after all of its attempts. Then the server counts as down.
_SILENCE = (Cause.CONTACT, Cause.NO_PROXY, Cause.NO_RESOLVER, Cause.STALLED)


@dataclass(frozen=True, slots=True)
class Result:
    began: float
    ended: float
    size: int = 0
    error: TransferError | None = None


class Run:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.parallel = int(settings.number("PARALLEL", 24, least=1, most=256))
        self.attempts = int(settings.number("ATTEMPTS", 5, least=1, most=100))
        self.stall_seconds = settings.number("STALL_SECONDS", 60, least=0.1)
        self._first_pause = settings.number("RETRY_SECONDS", 1, least=0)
        # HTCondor sends SIGKILL after 72,000 s, and then there would be no results.
        self._seconds = settings.number("DEADLINE_SECONDS", 71_000, least=0.1)
        self._received, self._most_bytes = 0, settings.number("MOST_BYTES", 1e18, least=0, most=1e18)
        self.results: dict[Request, Result] = {}
        self.notes: dict[Request, dict[str, str]] = {}
        self.secrets: set[str] = set()
        self.began = time.time()
        self._deadline = time.monotonic() + self._seconds
        self._stopped = threading.Event()
        self._lanes = threading.Semaphore(self.parallel - 1)
        self._answered: dict[str, float] = {}
        self._failed_since = Counter[str]()
        self._silent: dict[str, tuple[float, TransferError]] = {}

    @property
    def seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    @property
    def timeout(self) -> float:
        """For one operation on a socket."""
        return max(0.1, min(self.stall_seconds, self.seconds_left))

    def stop(self) -> None:
        self._stopped.set()

    def ending(self) -> TransferError | None:
        if self._stopped.is_set():
            return TransferError(Cause.REFUSED, "the transfer was told to stop")
        if self.seconds_left <= 0:
            return TransferError(Cause.TIMED_OUT, f"not complete at the deadline of {self._seconds:g} s")
        return None

    def check(self) -> None:
        if error := self.ending():
            raise error

    def sleep(self, seconds: float) -> None:
        self._stopped.wait(max(0, min(seconds, self.seconds_left)))
        self.check()

    def watched(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        """The chunks, until the run ends or they slow to a trickle."""
        since, count = time.monotonic(), 0
        for chunk in chunks:
            self.check()
            count += len(chunk)
            if count >= _LEAST_BYTES:
                since, count = time.monotonic(), 0
            elif time.monotonic() - since > self.stall_seconds:
                raise TransferError(Cause.STALLED, f"stalled: under 1 KiB in {self.stall_seconds:g} s")
            yield chunk

    def counted(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        """The chunks of a download, until the run as a whole has had more than its caller can use."""
        for chunk in chunks:
            self._received += len(chunk)
            if self._received > self._most_bytes:
                raise TransferError(
                    Cause.REFUSED, f"it is larger than the limit of {self._most_bytes:,.0f} bytes"
                )
            yield chunk

    def retry[T](self, server: str, attempt: Callable[[list[TransferError]], T]) -> T:
        """Call `attempt`, which is told of its earlier failures, until it works or fails for good."""
        began = time.monotonic()
        # Otherwise each of thousands of files would wait through every retry for a server that is down.
        until, silence = self._silent.get(server, (0, None))
        if silence and began < until:
            raise silence.about(f"not tried, as {server} is down")
        failures: list[TransferError] = []
        while True:
            self.check()
            try:
                value = attempt(failures)
            except Exception as error:
                failure = self.ending() or explain(error)
            else:
                self._answered[server], self._failed_since[server] = time.monotonic(), 0
                return value
            failure.server = failure.server or server
            if not failure.cause.transient or len(failures) + 1 >= self.attempts:
                break
            pause = self._first_pause * 2 ** len(failures) * random.uniform(0.5, 1.5)
            failures.append(failure)
            self.sleep(min(max(pause, failure.wait), _LONGEST_PAUSE))
        failure.earlier = failures
        self._failed_since[server] += failure.cause.transient
        is_silent = failure.cause in _SILENCE and self._answered.get(server, 0) < began
        if is_silent or (failure.cause.transient and self._failed_since[server] >= _FAILURES_IN_A_ROW):
            self._silent[server] = (time.monotonic() + _LONGEST_PAUSE, failure)
        raise failure

    def each[T](self, work: Callable[[T], object], items: Iterable[T]) -> None:
        """Do the work in parallel, and raise the first failure. Nested calls share the run's lanes."""
        pending = deque(items)
        helpers: list[threading.Thread] = []
        errors: list[Exception] = []

        def step() -> bool:
            try:
                item = pending.popleft()
            except IndexError:
                return False
            try:
                work(item)
            except Exception as error:
                errors.append(error)
                pending.clear()
            return True

        def help_out() -> None:
            while step():
                pass
            self._lanes.release()

        while True:
            while len(pending) > 1 and self._lanes.acquire(blocking=False):
                helpers.append(threading.Thread(target=help_out, daemon=True))
                helpers[-1].start()
            if not step():
                break
        for helper in helpers:
            helper.join()
        if errors:
            raise errors[0]

    def settle(self, request: Request, move: Callable[[Request], int]) -> None:
        """Record the size that `move` returns, or its failure."""
        began = time.time()
        try:
            size = move(request)
        except Exception as error:
            self.fail([request], error, began)
        else:
            self.results[request] = Result(began, time.time(), size)

    def fail(self, requests: Iterable[Request], error: Exception, began: float | None = None) -> None:
        """Record one failure for those of the requests that have no result yet."""
        failure = explain(error)
        for attempt in (failure, *failure.earlier):  # Their frames hold buffers and connections.
            attempt.__traceback__ = attempt.__cause__ = attempt.__context__ = None
        result = Result(began or self.began, time.time(), error=failure)
        for request in requests:
            self.results.setdefault(request, result)

    def note(self, requests: Iterable[Request], **facts: str) -> None:
        """These reach the job's epoch history."""
        self.notes |= dict.fromkeys(requests, facts)

    def without_secrets(self, text: str) -> str:
        for secret in tuple(self.secrets):
            text = text.replace(secret, "(secret)")
        return text
