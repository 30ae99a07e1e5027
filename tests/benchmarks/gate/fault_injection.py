"""A git repository with a CRF into which faults can be injected, and background load to time it under.

The script compare_peers.py imports this module too, so it cannot import `tests.support`: outside pytest,
the package `tests` that Flair installs shadows it.
"""

import json
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import nlpbench
from nlpbench.runner.timing.sampling import select_timed_sample
from nlpbench.tasks.registry import create_task
from nlpbench_adapters.ner.crf import CrfTagger
from nlpbench_adapters.protocol import Context
from nlpbench_corpora.locate import open_corpus

LOAD_PROCESS_COUNTS = {"quiet": 0, "busy": 2}


@contextmanager
def run_background_load(process_count):
    command = [sys.executable, Path(__file__).with_name("background_load.py")]
    processes = [subprocess.Popen([*command, str(seed)]) for seed in range(process_count)]
    try:
        yield
    finally:
        for process in processes:
            process.kill()
            process.wait()


def train_crf(corpus_name, model_directory):
    corpus = open_corpus(corpus_name)
    examples = create_task(corpus).generate_examples(corpus.splits["train"], nested=False)
    CrfTagger(steps=15).train(examples, [], Context(model_directory))


class CrfRepository:
    def __init__(self, directory, corpus_name, model_directory):
        """Commit, with no faults, the CRF that `train_crf` saved in `model_directory`."""
        self.directory = directory
        shutil.copytree(model_directory, directory, dirs_exist_ok=True)
        shutil.copy(Path(__file__).with_name("faulty_tagger.py"), directory / "tagger.py")
        suite = f'[systems.crf]\nadapter = "tagger.py:Tagger"\ncorpora = ["{corpus_name}"]'
        self.run_git("init", "--quiet")
        self.commit_files({"nlpbench.toml": suite, "faults.json": "{}"})
        sample = select_timed_sample(open_corpus(corpus_name), 256, 64)
        self.timed_sentences = [document.input for document in sample.documents["batched"]]
        self.faults_by_scenario = {
            "identical": {},
            "uniform": {"slowdown": 0.05},
            "tail": compute_tail_faults(directory, self.timed_sentences),
        }

    def inject_faults(self, faults):
        (self.directory / "faults.json").write_text(json.dumps(faults))

    def run_git(self, *arguments):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.org", "-c", "commit.gpgsign=false"]
        return subprocess.check_output(["git", *identity, *arguments], cwd=self.directory, text=True)

    def commit_files(self, texts_by_name):
        for name, text in texts_by_name.items():
            (self.directory / name).parent.mkdir(parents=True, exist_ok=True)
            (self.directory / name).write_text(text)
        self.run_git("add", "--all")
        self.run_git("commit", "--quiet", "--message", "Add files")

    def check_faults(self):
        return nlpbench.check(self.directory / "nlpbench.toml", base="HEAD", progress=False)


def compute_tail_faults(model_directory, sentences):
    """Return faults that slow only the longest 5% of `sentences`, and add 10% to the total time."""
    crf = CrfTagger()
    crf.load(Context(model_directory))
    durations = [0.0] * len(sentences)
    for _ in range(3):
        for index, tokens in enumerate(sentences):
            start_time = time.thread_time()
            list(crf.predict([tokens]))
            durations[index] += time.thread_time() - start_time
    min_length = sorted(map(len, sentences))[-len(sentences) // 20]
    tail_duration = sum(
        duration for duration, tokens in zip(durations, sentences, strict=True) if len(tokens) >= min_length
    )
    return {"min_length": min_length, "slowdown": 0.1 / (tail_duration / sum(durations))}
