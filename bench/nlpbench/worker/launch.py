"""The main script of a worker, under any interpreter.

multiprocessing runs it again, as `__mp_main__`, in a spawned child and in a fork server. Those do not always
get the command line, so the parameters are environment variables.
"""

import importlib.util
import json
import os
import runpy
import sys
from pathlib import Path


def _import_packages(directories: list[str]) -> None:
    """Import nlpbench's packages by path. Adding their parent to `sys.path` would expose other packages."""
    for directory in map(Path, directories):
        if directory.name in sys.modules:
            continue
        spec = importlib.util.spec_from_file_location(directory.name, directory / "__init__.py")
        assert spec
        assert spec.loader
        sys.modules[directory.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[directory.name])


def _report_reaped_children(report_path: str) -> None:
    """Append the largest `ru_maxrss` of this fork server's reaped children to `report_path` when it grows.

    The worker is not their parent, so its RUSAGE_CHILDREN omits them, and /proc does not have the value.
    """
    import resource

    wait_for_child = os.waitpid
    server_pid = os.getpid()
    reported_maxrss = 0

    def wait_and_report(pid: int, options: int, /) -> tuple[int, int]:
        nonlocal reported_maxrss
        result = wait_for_child(pid, options)
        maxrss = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
        if os.getpid() == server_pid and maxrss > reported_maxrss:
            reported_maxrss = maxrss
            with Path(report_path).open("a", encoding="ascii") as report:
                print(maxrss * (1 if sys.platform == "darwin" else 1024), file=report)
        return result

    os.waitpid = wait_and_report


_import_packages(json.loads(os.environ["NLPBENCH_WORKER_PACKAGES"]))
if __name__ == "__main__":
    runpy.run_module("nlpbench.worker", run_name="__main__")
elif sys.platform != "win32" and any("multiprocessing.forkserver" in argument for argument in sys.orig_argv):
    _report_reaped_children(os.environ["NLPBENCH_FORKSERVER_REPORT"])
