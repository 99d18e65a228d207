"""Work that waits on someone else's server."""

import threading
from collections.abc import Callable
from concurrent.futures import Future


def in_background[**P, T](work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> Future[T]:
    """Not an executor: its threads would hold up the exit, and slow servers could occupy them all."""
    result: Future[T] = Future()

    def run() -> None:
        try:
            result.set_result(work(*args, **kwargs))
        except Exception as error:
            result.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return result
