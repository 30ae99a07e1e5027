"""Shared test helpers: a temporary user project, its git repository, and process utilities."""

import json
import os
import re
import signal
import subprocess
import sys
import textwrap
import time
import unicodedata
from pathlib import Path

import psutil

import nlpbench

SHARED_DIRECTORY = Path(os.environ.get("NLPBENCH_SHARED") or Path(__file__).parent.parent.parent / "shared")

GENSIM_DIRECTORY = Path(__file__).with_name("gensim_results")
GENSIM_RESULTS = json.loads((GENSIM_DIRECTORY / "expected.json").read_bytes())

_WAIT_TIMEOUT_SECONDS = 60

_ADAPTER_HEADER = """\
import json, os, subprocess, sys, time
from pathlib import Path

def note(value):
    with open('calls.log', 'a') as log: print(json.dumps(value), file=log)

class Tagger:
"""

PERFECT_PREDICT = """
def predict(self, batch):
    return [[(0, 1, "PER"), (len(tokens) - 1, len(tokens), "LOC")] for tokens in batch]
"""


def build_conll_text(sentence_count, prefix):
    """Return distinct sentences of varying length, each starting with a PER and ending with a LOC entity."""
    return "".join(
        f"{prefix}{index}\tB-PER\nquietly\tO\nleft\tO\n" + "far\tO\n" * (index % 9) + "Brno\tB-LOC\n\n"
        for index in range(sentence_count)
    )


_WORD_BOUNDARY = re.compile(r"\b")
_WHITESPACE = re.compile(r"\s+")


def tokenize_by_substitution(text, limit=32):
    """The reference tokenizer of ROUGE-RAW. Each regex substitutes at most `limit` matches, or all if 0."""
    text = _WORD_BOUNDARY.sub(" ", unicodedata.normalize("NFC", text), limit)
    text = _WHITESPACE.sub(" ", text, limit).strip()
    return text.lower().split(" ") if text else []


def run_cli(*arguments, **options):
    return subprocess.run(
        [sys.executable, "-m", "nlpbench", *map(str, arguments)], capture_output=True, text=True, **options
    )


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def wait_until(condition):
    """Poll `condition` until it is true or the timeout expires, and return its final value."""
    deadline = time.monotonic() + _WAIT_TIMEOUT_SECONDS
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)
    return condition()


def restore_sigint_handler():
    """Use as `preexec_fn`: a shell's background job ignores SIGINT, and its children inherit that."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


class Project:
    """A directory with the NER corpus `tiny`, the adapter `mine.py`, and a suite that measures it."""

    def __init__(self, directory):
        self.directory = directory
        self.output_directory = directory / "out"
        for split, sentence_count in (("train", 20), ("dev", 40), ("test", 35)):
            self.write(f"{split}.conll", build_conll_text(sentence_count, split.title()))
        self.write_adapter(PERFECT_PREDICT)
        self.write_suite()

    def write(self, name, text):
        path = self.directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
        return path

    def write_adapter(self, body, name="mine"):
        """Write `{name}.py` with the class `Tagger`. Its `body` can call `note(value)` to log a value."""
        self.write(f"{name}.py", _ADAPTER_HEADER + textwrap.indent(textwrap.dedent(body), "    "))

    def write_suite(self, system="", top="runs = 1", others=()):
        """Write `nlpbench.toml`.

        system: TOML to append to the table `[systems.mine]`, which is the last.
        top: The top-level TOML keys.
        others: The names of additional systems, each with the adapter `{name}.py`.
        """
        corpus_table = '[corpora.tiny]\ntrain = "train.conll"\ndev = "dev.conll"\ntest = "test.conll"'
        system_tables = [
            f'[systems.{name}]\nadapter = "{name}.py:Tagger"\ncorpora = ["tiny"]'
            for name in (*others, "mine")
        ]
        self.write("nlpbench.toml", "\n".join([top, corpus_table, *system_tables, textwrap.dedent(system)]))

    def run(self, **options):
        return nlpbench.run(
            self.directory / "nlpbench.toml", out=self.output_directory, progress=False, **options
        )

    def measure_row(self, **options):
        return next(row for row in self.run(**options).rows if row.system == "mine")

    def pop_notes(self):
        """Return the values that adapters passed to `note`, and clear the log."""
        log_path = self.directory / "calls.log"
        lines = log_path.read_text().splitlines() if log_path.exists() else []
        log_path.unlink(missing_ok=True)
        return [json.loads(line) for line in lines]

    def read_published_text(self):
        return "\n".join(
            path.read_text(encoding="utf-8") for path in self.output_directory.rglob("*") if path.is_file()
        )


class Repository:
    """A git repository in the directory of `project`, for tests of the regression gate."""

    def __init__(self, project):
        self.project = project
        self.git("init", "--quiet")

    def git(self, *arguments):
        config = ["-c", "user.name=test", "-c", "user.email=test@example.org", "-c", "commit.gpgsign=false"]
        return subprocess.check_output(["git", *config, *arguments], cwd=self.project.directory, text=True)

    def commit(self):
        self.git("add", "--all")
        self.git("commit", "--quiet", "--message", "Commit all changes")

    def check(self, judge=("quality",), base="HEAD", suite="nlpbench.toml", **options):
        return nlpbench.check(
            self.project.directory / suite, base=base, judge=judge, progress=False, **options
        )
