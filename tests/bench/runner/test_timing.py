"""What a timed run includes, and which documents it uses."""

from pathlib import Path

import pytest

from nlpbench.runner.timing.sampling import select_timed_sample
from nlpbench.worker.timing import materialize_outputs, time_batches
from nlpbench_corpora.corpus import Corpus, Split
from tests.support import PERFECT_PREDICT, build_conll_text


class FakeClock:
    now = 0

    def __call__(self):
        return self.now

    def advance_time(self, nanoseconds):
        self.now += nanoseconds


def test_time_batches_includes_lazy_and_queued_work_but_not_heartbeats():
    clock = FakeClock()
    queued_ns = [9000]

    def generate_spans():
        clock.advance_time(10)
        yield (0, 1, "X")

    def predict(batch):
        for _ in batch:
            clock.advance_time(1)
            queued_ns.append(100)
            yield generate_spans()

    def synchronize():
        while queued_ns:
            clock.advance_time(queued_ns.pop())

    outputs, durations = time_batches(
        lambda batch: materialize_outputs(predict(batch)),
        [["a"], ["b", "c"]],
        synchronize=synchronize,
        between_calls=lambda: clock.advance_time(5000),
        clock=clock,
    )
    assert durations == [111, 222]
    assert outputs[0] == [[(0, 1, "X")]]


def test_run_reports_load_and_first_call_separately(project):
    project.write_adapter("""
        def load(self, context):
            time.sleep(0.3)
            self.delay = 1.0
        def predict(self, batch):
            time.sleep(self.delay)
            self.delay = 0.005
            return [[] for _ in batch]
    """)
    row = project.measure_row()
    assert row.first_call_ms >= 1000
    assert 300 <= row.load_ms < 1000
    assert 5 <= row.latency_ms < 40
    assert row.batched_ms < row.latency_ms / 3


@pytest.mark.parametrize("timed_documents", ["256", '"all"'])
def test_timed_documents_are_new_to_each_process(project, timed_documents):
    project.write_suite(top=f"runs = 1\ntimed_documents = {timed_documents}")
    project.write_adapter("""
        seen = set()
        def predict(self, batch):
            time.sleep(0.002 * len({tokens[0] for tokens in batch} - self.seen))
            self.seen.update(tokens[0] for tokens in batch)
            return [[] for _ in batch]
    """)
    row = project.measure_row()
    assert min(row.latency_ms, row.batched_ms) >= 2
    assert (row.timed_split, row.timed_documents) == ("dev", 20 if timed_documents == "256" else 40)


def test_runs_use_new_processes_and_interleave_systems(project):
    for name in ("mine", "other"):
        project.write_adapter(
            f"def load(self, context):\n    note(['{name}', os.getpid()])\n{PERFECT_PREDICT}", name
        )
    project.write_suite(top="", others=["other"])
    assert [row.runs for row in project.run().rows] == [10, 10]
    names, pids = zip(*project.pop_notes(), strict=True)
    assert len(set(pids)) == 22
    assert all(set(names[start : start + 2]) == {"mine", "other"} for start in range(0, 22, 2))


def build_corpus(write, **sizes):
    splits = {
        name: Split("ner", (write(f"{name}.conll", build_conll_text(size, name)),))
        for name, size in sizes.items()
    }
    return Corpus("tiny", "ner", splits)


def test_timed_sample_is_seeded_and_stratified_by_dev_lengths(write):
    corpus = build_corpus(write, dev=1800, test=100)
    sample = select_timed_sample(corpus, 90, 64)
    assert sample == select_timed_sample(corpus, 90, 64)
    for documents in sample.documents.values():
        assert sorted(len(document.input) for document in documents) == sorted(list(range(4, 13)) * 10)


@pytest.mark.parametrize("sizes", [{"dev": 5, "test": 60}, {"test": 60}, {"test": 3}, {"test": 2}])
def test_timed_sample_falls_back_to_test_split_with_disjoint_warm_up(write, sizes):
    sample = select_timed_sample(build_corpus(write, **sizes), 256, 64)
    timed_tokens = {document.input[0] for documents in sample.documents.values() for document in documents}
    assert sample.split == "test"
    assert timed_tokens
    assert sample.warm_up
    assert timed_tokens.isdisjoint(document.input[0] for document in sample.warm_up)


def test_threads_are_set_before_the_adapter_is_imported(project):
    project.write_adapter(f"note(os.environ['OMP_NUM_THREADS'])\n{PERFECT_PREDICT}")
    project.write_suite("threads = 1")
    assert project.measure_row().threads == 1
    assert set(project.pop_notes()) == {"1"}


@pytest.mark.skipif(
    not Path("/proc/thread-self/schedstat").exists(), reason="needs Linux's scheduler statistics"
)
def test_run_warns_of_cpu_contention(project):
    project.write_adapter("""
        def load(self, context):
            os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
            subprocess.Popen([sys.executable, "-c", "while True: pass"])
        def predict(self, batch):
            sum(range(200_000))
            return [[] for _ in batch]
    """)
    assert "waited for a free core" in project.measure_row().warnings


def test_garbage_from_loading_is_collected_before_the_first_call(project):
    project.write_adapter("""
        def load(self, context):
            import gc, weakref
            gc.disable()
            garbage = type(self)()
            garbage.cycle = garbage
            self.reference = weakref.ref(garbage)
        def predict(self, batch):
            assert self.reference() is None
            return [[] for _ in batch]
    """)
    assert project.measure_row().status == "ok"
