"""Measures the peak RAM of a worker and its child processes, from the runner's process."""

import os
import re
import sys
from contextlib import suppress
from pathlib import Path

import psutil

from nlpbench.worker.messages import Usage

_HAS_CHILD_LISTS = Path(f"/proc/{os.getpid()}/task/{os.getpid()}/children").exists()


def list_descendants(pid: int) -> set[int]:
    descendants: set[int] = set()
    with suppress(OSError, psutil.Error):
        if not _HAS_CHILD_LISTS:  # psutil scans every process of the machine, which takes far longer
            return {child.pid for child in psutil.Process(pid).children(recursive=True)}
        for thread in Path(f"/proc/{pid}/task").iterdir():
            for child in map(int, (thread / "children").read_bytes().split()):
                descendants |= {child} | list_descendants(child)
    return descendants


def _read_proc_sizes(pid: int, file: str) -> dict[bytes, int]:
    with suppress(OSError):
        lines = re.findall(rb"(?m)^(\w+):\s+(\d+) kB", Path(f"/proc/{pid}/{file}").read_bytes())
        return {name: int(size) * 1024 for name, size in lines}
    return {}


def _read_peak_rss(pid: int) -> int:
    """Return 0 for a process that has exited. macOS reports only the current size of another process."""
    if sys.platform == "linux":
        return _read_proc_sizes(pid, "status").get(b"VmHWM", 0)
    with suppress(psutil.Error):
        sizes = psutil.Process(pid).memory_info()
        return int(getattr(sizes, "peak_wset", sizes.rss))
    return 0


def _read_double_counted_bytes(pid: int) -> int:
    """Return the bytes of `pid`'s resident size that are other processes' share of pages from a fork."""
    sizes = _read_proc_sizes(pid, "smaps_rollup")
    return sizes[b"Anonymous"] - sizes[b"Pss_Anon"] if b"Pss_Anon" in sizes else 0


class MemoryMeter:
    def __init__(self, pid: int, forkserver_report: Path) -> None:
        """`forkserver_report` lists peaks of a fork server's exited children, in bytes. It may not exist."""
        self._pid = pid
        self._forkserver_report = forkserver_report
        self._previous_children: set[int] = set()
        self.peak = 0

    def sample_usage(self) -> None:
        """Sample the memory while the worker handles a request."""
        children = list_descendants(self._pid)
        # Until it calls exec, a child reports its parent's memory, so it counts from the second sample.
        self._update_peak(children & self._previous_children)
        self._previous_children = children

    def update_from_usage(self, usage: Usage) -> None:
        """Sample the memory between two requests, and include the `usage` that the worker reported."""
        self._update_peak(list_descendants(self._pid))
        # Linux's ru_maxrss carries the runner's peak across exec, so only macOS uses it.
        peak_bytes = usage["worker_maxrss"] if sys.platform == "darwin" else _read_peak_rss(self._pid)
        self.peak = max(self.peak, peak_bytes + self._read_forkserver_peak())
        exited_child_bytes = usage["exited_child_maxrss"]
        # For the same reason, an exited child's ru_maxrss counts only if it clearly exceeds the worker's.
        if exited_child_bytes > 1.1 * peak_bytes + 8e6:
            peak_bytes = exited_child_bytes if usage["has_forked"] else peak_bytes + exited_child_bytes
        self.peak = max(self.peak, peak_bytes)

    def _read_forkserver_peak(self) -> int:
        with suppress(FileNotFoundError):
            return max(map(int, self._forkserver_report.read_bytes().split()), default=0)
        return 0

    def _update_peak(self, children: set[int]) -> None:
        pids = [self._pid, *filter(_read_peak_rss, children)]
        total_bytes = sum(map(_read_peak_rss, pids))
        if len(pids) > 1:
            total_bytes -= sum(map(_read_double_counted_bytes, pids))
            if not all(map(_read_peak_rss, pids)):
                return  # a process exited during the sample, so the shares do not add up
        self.peak = max(self.peak, total_bytes)
