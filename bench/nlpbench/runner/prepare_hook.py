"""Runs a suite's `prepare` command, which fetches or builds what is not in git."""

import os
import subprocess
import sys
from pathlib import Path

from nlpbench.console.progress import ProgressReporter
from nlpbench.host.locks import lock_machine
from nlpbench.suite.loader import Suite

_STDERR_DESCRIPTOR = 2


def run_prepare_command(suite: Suite, reporter: ProgressReporter) -> None:
    command = suite.config.prepare
    if not command:
        return
    environment = dict(os.environ)
    if relocation := suite.relocation:  # a script in the base revision must import that revision's code
        entries = [Path(entry).resolve() for entry in sys.path]
        relocated_entries = [str(relocation(entry)) for entry in entries if relocation(entry) != entry]
        environment["PYTHONPATH"] = os.pathsep.join(
            filter(None, [*relocated_entries, environment.get("PYTHONPATH")])
        )
    with lock_machine(reporter):
        reporter.print_message(f"Preparing{' the base' if relocation else ''}: {command}")
        # Standard output is reserved for nlpbench's result.
        process = subprocess.run(
            command,
            shell=True,
            cwd=suite.directory,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=_STDERR_DESCRIPTOR,
        )
    if process.returncode:
        revision = " in the base revision" if relocation else ""
        raise suite.create_error("prepare", f"the command exited with status {process.returncode}{revision}.")
