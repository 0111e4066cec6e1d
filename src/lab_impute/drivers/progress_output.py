"""Sends the library's progress lines to the driver that is running, and leaves logging as it was afterwards."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from lab_impute.progress import logger


class _ProgressHandler(logging.Handler):
    """One handler serves all threads, since dbt builds several models at once and a line must appear only once."""

    def __init__(self) -> None:
        super().__init__()
        self.writers: list[Callable[[str], None]] = []

    def emit(self, record: logging.LogRecord) -> None:
        for write_line in self.writers[-1:]:
            write_line(record.getMessage())

    def attach(self, write_line: Callable[[str], None]) -> None:
        if not self.writers:
            self.previous_level, self.previous_propagate = logger.level, logger.propagate
            logger.addHandler(self)
            logger.setLevel(logging.INFO)
            logger.propagate = False
        self.writers.append(write_line)

    def detach(self, write_line: Callable[[str], None]) -> None:
        self.writers.remove(write_line)
        if not self.writers:
            logger.removeHandler(self)
            logger.setLevel(self.previous_level)
            logger.propagate = self.previous_propagate


_handler, _lock = _ProgressHandler(), threading.Lock()


@contextmanager
def show_progress(write_line: Callable[[str], None]) -> Iterator[None]:
    """Call `write_line` with each line of the logger `lab_impute` until the context exits."""
    with _lock:
        _handler.attach(write_line)
    try:
        yield
    finally:
        with _lock:
            _handler.detach(write_line)
