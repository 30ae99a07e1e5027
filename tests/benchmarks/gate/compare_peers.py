"""Prints how often pytest-benchmark and asv report a regression, for the table in docs/check.md.

Both use the gate's tolerance of 3%, and the sentences that the gate times.

    python tests/benchmarks/gate/compare_peers.py
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from fault_injection import LOAD_PROCESS_COUNTS, CrfRepository, run_background_load, train_crf

LOADER_SOURCE = """
import json
from nlpbench_adapters.protocol import Context

def load_tagger():
    import tagger
    adapter = tagger.Tagger()
    adapter.load(Context(tagger.DIRECTORY))
    return adapter, json.loads((tagger.DIRECTORY / "sentences.json").read_text())
"""
PYTEST_SOURCE = f"""{LOADER_SOURCE}
def test_tagger(benchmark):
    adapter, sentences = load_tagger()
    benchmark(adapter.predict, sentences)
"""
ASV_SOURCE = f"""{LOADER_SOURCE}
class Suite:
    def setup(self):
        self.adapter, self.sentences = load_tagger()
        assert "site-packages" in __import__("tagger").__file__
    def time_tagger(self):
        self.adapter.predict(self.sentences)
"""
# Copies the project into asv's environment, which imports this environment's packages through a .pth file.
INSTALLER_SOURCE = """
import pathlib, shutil, sys, sysconfig
site = pathlib.Path(sysconfig.get_path("purelib"))
shutil.copytree(sys.argv[1], site, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".*", "peer"))
(site / "parent_environment.pth").write_text({paths!r})
"""
ASV_CONFIG = {
    "version": 1,
    "project": "tagger",
    "repo": ".",
    # asv puts this directory's parent on `sys.path`, so the parent must not contain the tagger.
    "benchmark_dir": "peer/benchmarks",
    "branches": ["HEAD"],
    "environment_type": "virtualenv",
    "build_command": [],
    "uninstall_command": [],
    "install_command": ["python {build_dir}/install.py {build_dir}"],
}


def commit_peer_files(repository):
    paths = "\n".join(
        path for path in sys.path if "-packages" in path or path.endswith(("bench", "adapters", "corpora"))
    )
    files = {
        "sentences.json": json.dumps(repository.timed_sentences),
        "test_peer.py": PYTEST_SOURCE,
        "pytest.ini": "",
        "peer/benchmarks/__init__.py": "",
        "peer/benchmarks/tagging.py": ASV_SOURCE,
        "install.py": INSTALLER_SOURCE.format(paths=paths),
        "asv.conf.json": json.dumps(ASV_CONFIG),
    }
    repository.commit_files(files)


def run_module(repository, *arguments):
    directory = repository.directory
    # asv writes its description of the machine to the home directory.
    environment = os.environ | {"HOME": str(directory.parent)}
    return subprocess.run(
        [sys.executable, "-m", *arguments], cwd=directory, env=environment, capture_output=True, text=True
    )


def detect_with_pytest_benchmark(repository, faults):
    command = ["pytest", "test_peer.py", "--disable-plugin-autoload", "-p", "pytest_benchmark.plugin"]
    repository.inject_faults({})
    assert run_module(repository, *command, "--benchmark-save=base").returncode == 0
    repository.inject_faults(faults)
    process = run_module(repository, *command, "--benchmark-compare", "--benchmark-compare-fail=median:3%")
    assert "Comparing against" in process.stdout + process.stderr
    return "regressed" in process.stderr


def detect_with_asv(repository, base_commit):
    assert run_module(repository, "asv", "machine", "--yes").returncode == 0
    process = run_module(repository, "asv", "continuous", "--factor=1.03", base_commit, "HEAD")
    assert "BENCHMARKS" in process.stdout, process.stdout + process.stderr
    assert "failed" not in process.stdout, process.stdout
    return "PERFORMANCE DECREASED" in process.stdout


def count_detections(repository, trial_count):
    """Yield each scenario, with the number of regressions that pytest-benchmark and asv reported."""
    commit_peer_files(repository)
    base_commit = repository.run_git("rev-parse", "HEAD").strip()
    for scenario, faults in repository.faults_by_scenario.items():
        pytest_count = sum(detect_with_pytest_benchmark(repository, faults) for _ in range(trial_count))
        repository.run_git("commit", "--quiet", "--allow-empty", "--message", scenario, "faults.json")
        asv_count = sum(detect_with_asv(repository, base_commit) for _ in range(trial_count))
        yield scenario, pytest_count, asv_count


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--corpus", default="conll2003", help="default: %(default)s")
    parser.add_argument("--trials", type=int, default=3, help="per tool and scenario; default: %(default)s")
    parser.add_argument("--load", choices=LOAD_PROCESS_COUNTS, action="append", help="default: both")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        model_directory = Path(name, "model")
        model_directory.mkdir()
        train_crf(arguments.corpus, model_directory)
        for load in dict.fromkeys(arguments.load or LOAD_PROCESS_COUNTS):
            with run_background_load(LOAD_PROCESS_COUNTS[load]):
                repository = CrfRepository(Path(name, load), arguments.corpus, model_directory)
                for scenario, pytest_count, asv_count in count_detections(repository, arguments.trials):
                    print(
                        f"{load}, {scenario}: pytest-benchmark {pytest_count}, asv {asv_count}, "
                        f"of {arguments.trials} trials",
                        flush=True,
                    )


if __name__ == "__main__":
    main()
