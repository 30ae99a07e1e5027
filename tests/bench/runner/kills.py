"""Kills a run repeatedly at random times, and checks the state after each kill."""

import os
import random
import shutil
import subprocess
import sys
import time
import uuid
from contextlib import suppress

import psutil

from nlpbench.records.store import RecordStore
from nlpbench_corpora.util.directories import get_cache_directory
from tests.support import restore_sigint_handler, wait_until

# Writes its model as two files with a delay between them, so that a partial model has a different score.
SLOW_TRAINING_ADAPTER = """
def train(self, train, dev, context):
    for label in ("PER", "LOC"):
        (context.model_dir / label).touch()
        time.sleep(0.1)

def load(self, context):
    self.labels = os.listdir(context.model_dir)
    self.child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])

def predict(self, batch):
    spans = ([(0, 1, "PER"), (len(tokens) - 1, len(tokens), "LOC")] for tokens in batch)
    return [[span for span in sentence if span[2] in self.labels] for sentence in spans]
"""


def _find_marked_processes(marker_variable):
    processes = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if marker_variable in process.environ():
                processes.append(process)
    return processes


def kill_repeatedly(project, kill_count, signals):
    """Return the number of kills at which some cells, but not all, were finished."""
    generator = random.Random(0)
    store = RecordStore(project.output_directory)
    marker_variable = f"MARK_{uuid.uuid4().hex}"

    def start_run():
        arguments = [sys.executable, "-m", "nlpbench", "run", "--out", project.output_directory]
        return subprocess.Popen(
            arguments,
            env={**os.environ, marker_variable: "1"},
            stdout=subprocess.DEVNULL,
            preexec_fn=restore_sigint_handler,
        )

    def read_scores():
        return {
            record.system.name: record.quality["test"].metrics[0].scores
            for record in store.read_current_records()
        }

    start_time = time.monotonic()
    assert start_run().wait() == 0
    run_seconds = time.monotonic() - start_time
    expected_scores = read_scores()
    partial_count = 0
    while kill_count:
        for directory in (project.output_directory, get_cache_directory() / "models"):
            shutil.rmtree(directory)
        with start_run() as runner:
            with suppress(subprocess.TimeoutExpired):
                runner.wait(generator.uniform(0, run_seconds))
            if runner.poll() is None:
                kill_count -= 1
            runner.send_signal(generator.choice(signals))
        assert wait_until(lambda: not _find_marked_processes(marker_variable))
        saved_files = {path: path.read_bytes() for path in store.list_paths()}
        if 0 < len(saved_files) < len(expected_scores):
            partial_count += 1
        assert start_run().wait() == 0
        assert read_scores() == expected_scores
        assert all(path.read_bytes() == content for path, content in saved_files.items())
        assert not list(project.output_directory.rglob(".*.tmp"))
    return partial_count
