"""Progress logging for long jobs. Each driver forwards the records of `logger` to its own output."""

import logging
import time
from collections.abc import Iterable

# Often enough to show that a job is alive, and rarely enough to keep dbt's log short.
LOG_INTERVAL_SECONDS = 5

logger = logging.getLogger("lab_impute")


class Progress:
    """Logs "`label`: n of `total`" once per interval, and at the end. A job within one interval logs nothing."""

    def __init__(self, label: str, total: int) -> None:
        self.label, self.total = label, total
        self.completed_count, self.last_log_time, self.has_logged = 0, time.monotonic(), False

    def add(self, item_count: int = 1) -> None:
        """Record that `item_count` more items are complete."""
        self.completed_count += item_count
        is_final_line = self.has_logged and self.completed_count == self.total
        if is_final_line or time.monotonic() - self.last_log_time > LOG_INTERVAL_SECONDS:
            self.last_log_time, self.has_logged = time.monotonic(), True
            logger.info(f"{self.label}: {self.completed_count:,} of {self.total:,}")


def collect_with_progress[Item](items: Iterable[Item], label: str, total: int) -> list[Item]:
    """Consume `items` into a list, logging progress under `label` toward the expected count `total`."""
    collected_items, progress = [], Progress(label, total)
    for item in items:
        collected_items.append(item)
        progress.add()
    return collected_items
