"""Describes the hardware, and counts the cores that this process may use."""

import os
import platform
import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from nlpbench.records.schema import Machine
from nlpbench_adapters.common.hardware import read_cpuinfo, read_instruction_sets

_NOTABLE_INSTRUCTIONS = re.compile(r"avx.*|amx.*|fma|f16c|sse4.*|asimd.*|sve.*|sme2?|bf16|i8mm")


def _read_text_or_empty(path: Path) -> str:
    with suppress(OSError):
        return path.read_text(encoding="utf-8").strip()
    return ""


def _find_cgroup_directories(controller: str, root: Path) -> Iterator[Path]:
    """Yield the directories of this process's control group and its ancestors, for cgroup v1 and v2."""
    for line in _read_text_or_empty(root / "proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            group_path = Path(group.lstrip("/"))
            for path in (group_path, *group_path.parents):
                yield root / "sys/fs/cgroup" / controllers / path


def read_cgroup_quota(root: Path = Path("/")) -> float | None:
    """Return the lowest CPU quota, in cores, of this process's control group and its ancestors."""
    quotas = []
    for directory in _find_cgroup_directories("cpu", root):
        limits = " ".join(
            _read_text_or_empty(directory / name)
            for name in ("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
        )
        if match := re.fullmatch(r"\s*(\d+) (\d+)\s*", limits):
            quotas.append(int(match[1]) / int(match[2]))
    return min(quotas, default=None)


def get_usable_memory_bytes(root: Path = Path("/")) -> int:
    """Return the physical memory, or the lowest limit of this process's control groups if that is less."""
    # Rounded, since the kernel keeps a slightly different share after each boot.
    physical_bytes: int = round(psutil.virtual_memory().total / 2**29) * 2**29
    limits = (
        _read_text_or_empty(directory / name)
        for directory in _find_cgroup_directories("memory", root)
        for name in ("memory.max", "memory.limit_in_bytes")
    )
    return min([physical_bytes, *(int(limit) for limit in limits if limit.isdecimal())])


def count_usable_cores(root: Path = Path("/")) -> int:
    core_count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, int(min(core_count, read_cgroup_quota(root) or core_count)))


def _read_cpu_name() -> str:
    if sys.platform == "darwin":
        return subprocess.check_output(["sysctl", "-n", "machdep.cpu.brand_string"], text=True).strip()
    name = read_cpuinfo("model name") or platform.processor() or platform.machine()
    # Virtual machines often report the same name for several CPU generations.
    generation = "/".join(filter(None, map(read_cpuinfo, ("cpu family", "model", "CPU part"))))
    return f"{name} ({generation})" if generation else name


def describe_machine() -> Machine:
    battery = psutil.sensors_battery() if hasattr(psutil, "sensors_battery") else None
    return Machine(
        cpu=_read_cpu_name(),
        instruction_sets=sorted(filter(_NOTABLE_INSTRUCTIONS.fullmatch, read_instruction_sets())),
        cores=os.cpu_count() or 1,
        usable_cores=count_usable_cores(),
        memory_bytes=get_usable_memory_bytes(),
        system=f"{platform.system()} {platform.release().split('-')[0]} {platform.machine()}",
        python=f"{platform.python_implementation()} {platform.python_version()}",
        governor=_read_text_or_empty(Path("/sys/devices/system/cpu/cpu0/cpufreq/scaling_governor")) or None,
        on_battery=battery.power_plugged is False if battery else None,
    )
