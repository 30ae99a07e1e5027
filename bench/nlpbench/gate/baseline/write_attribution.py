"""Attributes a file to the side that was running when it was written."""

import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager


class TimeIntervals:
    """`timestamp_ns in intervals` tells whether a file's timestamp falls in a recorded interval."""

    def __init__(self) -> None:
        self._intervals: list[tuple[int, int]] = []

    @contextmanager
    def record_interval(self) -> Iterator[None]:
        start_time = _read_file_system_clock()
        try:
            yield
        finally:
            self._intervals.append((start_time, time.time_ns()))

    def __contains__(self, timestamp_ns: int) -> bool:
        return any(start_time <= timestamp_ns <= end_time for start_time, end_time in self._intervals)


def _read_file_system_clock() -> int:
    """Return the timestamp that a file written now gets, which lags `time.time_ns` by up to one tick."""
    with tempfile.TemporaryFile() as file:
        return os.fstat(file.fileno()).st_ctime_ns
