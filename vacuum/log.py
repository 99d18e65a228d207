"""The log of a program that condor_master runs."""

import contextlib
import logging
import logging.handlers
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def logging_to(log: Path | None) -> Iterator[None]:
    """To a rotating file, or else to standard error."""
    handler = (
        logging.handlers.RotatingFileHandler(log, maxBytes=10 * 2**20, backupCount=3)
        if log
        else logging.StreamHandler()
    )
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s", handlers=[handler])
    try:
        yield
    except Exception:
        if log:  # The master discards standard error.
            logging.exception("stopping")
        raise
