"""Runs on a Dask cluster give the results of a local run."""

import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import psutil
import pytest

from tests.support import build_conll_text, run_cli

pytest.importorskip("distributed")

# Its outputs depend on the index in the batch, a trained model, an artifact and an imported module.
TAGGER = """
def train(self, train, dev, context):
    (context.model_dir / "label").write_text(next(iter(train))[1][0][2])
def load(self, context):
    self.labels = (context.model_dir / "label").read_text(), Path("weights/label").read_text()
    self.threads = context.threads
def predict(self, batch):
    import helper
    start = time.time()
    helper.pause()
    with open(os.environ["CALL_LOG"], "a") as log:
        print(json.dumps([os.getppid(), os.getcwd(), batch[0][0], start, time.time()]), file=log)
    spans = [[(0, 1, self.labels[0]), (len(tokens) - 1, len(tokens), self.labels[1])] for tokens in batch]
    return [sentence_spans[: 1 + index % 2] for index, sentence_spans in enumerate(spans)]
"""


@pytest.fixture
def sharded_suite(project):
    project.write("test.conll", build_conll_text(4100, "Test"))
    project.write("weights/label", "LOC")
    project.write("helper.py", "import time\ndef pause(): time.sleep(0.01)")
    project.write_adapter(TAGGER)
    project.write_adapter("def predict(self, batch): raise ValueError('no')", "broken")
    top_level_keys = "runs = 3\nbatch_size = 63\ntimed_documents = 4\nwarm_up_documents = 1"
    project.write_suite('reuse = "trust"\nartifacts = ["weights"]', top_level_keys, others=["broken"])


def test_lost_worker_changes_no_score(project, cluster, sharded_suite):
    with ThreadPoolExecutor() as threads:
        future = threads.submit(project.run, scheduler=cluster.address)
        while len(worker_pids := {call.worker_pid for call in cluster.read_calls()}) < 2:
            assert not future.done(), future.result()
            time.sleep(0.01)
        psutil.Process(cluster.read_calls()[-1].worker_pid).kill()
        broken, remote = future.result().records
    assert len(worker_pids) == 2
    assert all("/cluster/" in call.directory for call in cluster.read_calls())
    assert broken.reason == "failed in predict with ValueError"

    call_count = len(cluster.read_calls())
    assert project.run(only=["mine"]).records == [remote]
    assert len(cluster.read_calls()) == call_count
    (local,) = project.run(only=["mine"], force=True, runs=1).records
    assert remote.quality == local.quality
    assert remote.dependencies == local.dependencies
    assert len(remote.timing.runs) == 3


def test_each_machine_writes_hardware_report_and_times_one_job_at_a_time(project, cluster, sharded_suite):
    result = run_cli("run", "--scheduler", cluster.address, "--each-machine", "--only=mine", "--out=out")
    assert result.returncode == 0, result.stderr
    assert len(list(project.output_directory.glob("machines/*/records/*.json"))) == 1
    assert "mine on tiny" in (project.output_directory / "hardware.md").read_text()
    intervals = sorted(
        (call.start_time, call.end_time)
        for call in cluster.read_calls()
        if call.first_token.startswith("Dev")
    )
    assert len(intervals) == 3 * 5 + 7  # the last run also has the cache probe's calls
    assert all(earlier[1] < later[0] for earlier, later in pairwise(intervals))


def test_cluster_tracks_external_file_and_skips_only_the_unavailable_cell(project, cluster, tmp_path_factory):
    (label := tmp_path_factory.mktemp("outside") / "label").write_text("PER")
    project.write_adapter(f"""
        training_options = ()
        def __init__(self, packages=()): self.packages = packages
        def train(self, *_): pass
        def predict(self, batch): return [[(0, 1, Path({str(label)!r}).read_text())] for _ in batch]
    """)
    project.write_suite(
        'options = { packages = ["absent"] }\n'
        '[systems.available]\nadapter = "mine.py:Tagger"\ncorpora = ["tiny"]'
    )
    before = project.run(scheduler=cluster.address).rows
    assert [(row.system, row.status) for row in before] == [("available", "ok"), ("mine", "skipped")]
    label.write_text("LOC")
    assert project.run().rows[0].score == 0 < before[0].score


def test_dask_is_not_imported_without_a_scheduler(project):
    code = "import nlpbench, sys; nlpbench.run(progress=False); sys.exit('dask' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
