"""Scoring reads cached predictions, under the rules by which records are reused."""

import shutil
from pathlib import Path

import pytest

from nlpbench import InputError
from nlpbench.analysis.errors.page import explore_errors
from nlpbench.host.worker_client import Worker
from nlpbench.worker.messages import PredictRequest
from nlpbench_corpora.util.directories import get_cache_directory
from tests.support import PERFECT_PREDICT, build_conll_text

DOCUMENT_COUNT = 200
LABEL_FROM_ENVIRONMENT = "def predict(self, batch): return [[(0, 1, os.environ['LABEL'])] for _ in batch]"
# The outputs depend on the index in the batch, so a resumed pass must keep the batch boundaries.
CRASHING_TAGGER = """
def load(self, context):
    self.label = Path("label.txt").read_text()
def predict(self, batch):
    if batch[0][0] == os.environ.get("CRASH_AT"):
        os.kill(os.getpid(), 9)
    return [[(0, 1, self.label), (len(tokens) - 1, len(tokens), "LOC")][: 1 + index % 2]
            for index, tokens in enumerate(batch)]
"""


@pytest.fixture
def predicted_inputs(monkeypatch):
    """The inputs of every `predict` call, timed or not."""
    inputs = []
    call = Worker.call

    def record_call(worker, request, **options):
        if isinstance(request, PredictRequest):
            inputs.extend(document for batch in request.batches for document in batch)
        return call(worker, request, **options)

    monkeypatch.setattr(Worker, "call", record_call)
    return inputs


def write_suite(project, system, *, corpus="sample-en", corpus_keys=""):
    project.write(
        "nlpbench.toml", f'runs = 1\n{corpus_keys}\n[systems.mine]\ncorpora = ["{corpus}"]\n{system}'
    )


def list_cache_files():
    return list(get_cache_directory().glob("predictions/**/*.jsonl"))


def get_test_indices(inputs):
    """Return the indices of the test sentences among `inputs`. The warm-up predicts sentence 0 again."""
    return sorted(
        {int(tokens[0].removeprefix("Test")) for tokens in inputs if tokens[0].startswith("Test")} - {0}
    )


def test_changed_label_map_rescores_without_predicting(project, predicted_inputs):
    write_suite(project, 'adapter = "crf"')
    (original,) = project.run().records
    predicted_inputs.clear()
    write_suite(project, 'adapter = "crf"\nlabel_map = { ORG = "PER" }')
    result = project.run()
    assert predicted_inputs == []
    (rescored,) = result.reused
    assert (rescored.timing, rescored.created) == (original.timing, original.created)
    assert rescored.system.label_map == {"ORG": "PER"}
    assert original.quality != rescored.quality == project.run(force=True).records[0].quality
    assert predicted_inputs


def test_added_metric_scores_without_predicting(project, predicted_inputs):
    project.write(
        "test.jsonl", '{"text": "Rain fell all day. It stopped.", "headline": "Rain all day"}\n' * 5
    )
    corpus = '[corpora.news]\ntask = "summarization"\ntest = "test.jsonl"\nlanguage = "en"\nmetrics = '
    write_suite(project, 'adapter = "first"', corpus="news", corpus_keys=corpus + '["rouge-raw-full"]')
    project.run()
    predicted_inputs.clear()
    write_suite(
        project, 'adapter = "first"', corpus="news", corpus_keys=corpus + '["rouge-raw-full", "rouge"]'
    )
    (record,) = project.run().records
    assert predicted_inputs == []
    assert [result.metric for result in record.quality["test"].metrics] == ["rouge-raw-full", "rouge"]
    assert record.quality["test"].metrics[1].scores["1"].recall == 100


def test_label_map_changes_the_containers_of_cached_predictions(project, predicted_inputs):
    project.write_adapter(
        "nested = False\ndef predict(self, batch): return [[(0, 1, 'A'), (1, 2, 'B')] for _ in batch]"
    )
    project.write("test.txt", "<P<pf Jan> <ps Novák>> přišel do <gu Brna> .\n" * 5)
    corpus = '[corpora.czech]\ntest = "test.txt"\nrules = "cnec2.0"'
    system = 'adapter = "mine.py:Tagger"\nreuse = "trust"\nlabel_map = '
    write_suite(project, system + '{ A = "pf", B = "gu" }', corpus="czech", corpus_keys=corpus)
    assert project.measure_row().recall == 25
    predicted_inputs.clear()
    write_suite(project, system + '{ A = "pf", B = "ps" }', corpus="czech", corpus_keys=corpus)
    assert project.measure_row().recall == 75
    assert predicted_inputs == []


@pytest.mark.parametrize("sweep", ["", "sweep = { batch_size = [2, 8] }"])
def test_error_page_reads_the_predictions_of_a_run(project, predicted_inputs, sweep):
    write_suite(project, f'adapter = "crf"\n{sweep}')
    project.run()
    predicted_inputs.clear()
    cached_page = explore_errors(None, limit=300, output_path=Path("errors.html")).read_text()
    assert predicted_inputs == []
    shutil.rmtree(get_cache_directory() / "predictions")
    assert explore_errors(None, limit=300, output_path=Path("errors.html")).read_text() == cached_page
    assert predicted_inputs


def test_verified_adapter_predicts_again_and_keeps_its_timing(project, predicted_inputs):
    (original,) = project.run().records
    predicted_inputs.clear()
    project.write_suite('label_map = { LOC = "PER" }')
    (rescored,) = project.run().records
    assert len(predicted_inputs) == 35
    assert (rescored.timing, project.measure_row().score) == (original.timing, 50)


def test_verification_replaces_the_cached_predictions(project, monkeypatch):
    project.write_adapter(LABEL_FROM_ENVIRONMENT)
    for label, setting in (("PER", 'reuse = "trust"'), ("LOC", "")):
        monkeypatch.setenv("LABEL", label)
        project.write_suite(setting)
        project.run()
    project.write_suite('reuse = "trust"\nlabel_map = { LOC = "LOC" }')
    assert project.measure_row().score == 0


@pytest.fixture
def interrupt_pass(project, monkeypatch, predicted_inputs):
    def interrupt(setting='reuse = "trust"', adapter_members=""):
        project.write("test.conll", build_conll_text(DOCUMENT_COUNT, "Test"))
        project.write("label.txt", "PER")
        project.write_adapter(adapter_members + CRASHING_TAGGER)
        project.write_suite(setting, top="runs = 1\nbatch_size = 7\nwarm_up_documents = 1")
        with monkeypatch.context() as environment:
            environment.setenv("CRASH_AT", "Test105")
            assert "was killed in predict" in project.measure_row().reason
        predicted_inputs.clear()

    return interrupt


@pytest.mark.parametrize("truncated_byte_count", [0, 10])
def test_killed_pass_resumes_with_the_same_result(
    project, interrupt_pass, predicted_inputs, truncated_byte_count
):
    interrupt_pass()
    (path,) = list_cache_files()
    path.write_bytes(path.read_bytes()[: -truncated_byte_count or None])
    (resumed,) = project.run().records
    indices = get_test_indices(predicted_inputs)
    assert (21 if truncated_byte_count else 49) <= indices[0] <= 105
    assert indices == list(range(indices[0], DOCUMENT_COUNT))
    (uninterrupted,) = project.run(force=True).records
    assert resumed.quality == uninterrupted.quality
    assert resumed.predictions_digest == uninterrupted.predictions_digest


@pytest.mark.parametrize(
    "arguments",
    [
        {"setting": ""},
        {"adapter_members": "seeded = True"},
        {"adapter_members": "def facts(self): return {}"},
    ],
    ids=["verified", "seeded", "facts"],
)
def test_killed_pass_restarts_if_resuming_could_change_the_result(
    project, interrupt_pass, predicted_inputs, arguments
):
    interrupt_pass(**arguments)
    assert project.measure_row().status == "ok"
    assert get_test_indices(predicted_inputs) == list(range(1, DOCUMENT_COUNT))


def test_killed_pass_restarts_after_a_dependency_changes(project, interrupt_pass):
    interrupt_pass()
    project.write("label.txt", "LOC")
    assert project.run().records[0].quality["test"].metrics[0].labels["PER"].predicted == 0


def test_new_input_of_prepare_invalidates_the_predictions(project):
    project.write_adapter("""
def prepare(self, context):
    (context.model_dir / "label").write_text(max(Path().glob("label-*")).read_text())
def load(self, context):
    self.label = (context.model_dir / "label").read_text()
def predict(self, batch):
    return [[(0, 1, self.label)] for _ in batch]
""")
    project.write_suite('reuse = "trust"')
    project.write("label-1", "PER")
    assert project.measure_row().score > 0
    project.write("label-2", "LOC")
    project.write_suite('reuse = "trust"\nlabel_map = { LOC = "LOC" }')
    assert project.measure_row().score == 0


def test_cache_keeps_one_entry_for_each_cell(project):
    for edit_index in range(2):
        project.write_adapter(f"version = {edit_index}{PERFECT_PREDICT}")
        project.run()
    assert len(list_cache_files()) == 1


@pytest.mark.parametrize(
    ("method", "name"), [("train", "test.conll"), ("predict", "test.conll"), ("predict", "dev.conll")]
)
def test_split_that_changes_during_a_run_is_never_scored(project, method, name):
    original = (project.directory / name).read_text()
    project.write("swapped.conll", original.replace("B-PER", "B-LOC").replace("quietly", "loudly"))
    project.write_adapter(f"""
def swap_file(self, method):
    if method == {method!r} and Path("swapped.conll").exists():
        Path("swapped.conll").replace({name!r})
def train(self, train, dev, context):
    self.swap_file("train")
def predict(self, batch):
    self.swap_file("predict")
    return [[(0, 1, "PER"), (len(row) - 1, len(row), "LOC")] * ("quietly" in row) for row in batch]
""")
    project.write_suite('reuse = "trust"')
    with pytest.raises(InputError, match=rf"{name} changed during the run"):
        project.run()
    project.write(name, original)
    assert project.measure_row().score == 100


def test_split_that_is_rewritten_with_the_same_content_is_scored(project):
    project.write_adapter(f"def load(self, context): os.utime('test.conll'){PERFECT_PREDICT}")
    assert project.measure_row().score == 100


def test_retrained_model_that_prepare_modifies_gets_new_predictions(project):
    project.write_adapter("""
def train(self, train, dev, context):
    (context.model_dir / "model").mkdir()
    (context.model_dir / "model/label").write_text(Path("label.txt").read_text())
def prepare(self, context):
    (context.model_dir / "model/converted").touch()
def load(self, context):
    self.label = (context.model_dir / "model/label").read_text()
def predict(self, batch):
    return [[(0, 1, self.label)] for _ in batch]
""")
    project.write_suite('reuse = "trust"')
    pages = []
    for label in ("PER", "LOC"):
        project.write("label.txt", label)
        pages.append(explore_errors(None, limit=300, output_path=Path("errors.html")).read_text())
    assert pages[0] != pages[1]


def test_trusted_adapter_predicts_again_if_it_is_timed_again(project, monkeypatch):
    project.write_adapter(LABEL_FROM_ENVIRONMENT)
    project.write_suite('reuse = "trust"')
    monkeypatch.setenv("LABEL", "PER")
    assert project.measure_row().score > 0
    monkeypatch.setenv("LABEL", "LOC")
    assert project.measure_row(runs=2).score == 0


def test_restored_label_map_keeps_the_forced_measurement(project, monkeypatch):
    project.write_adapter(LABEL_FROM_ENVIRONMENT)
    project.write_suite('reuse = "trust"')
    monkeypatch.setenv("LABEL", "PER")
    project.run()
    project.write_suite('reuse = "trust"\nlabel_map = { LOC = "LOC" }')
    monkeypatch.setenv("LABEL", "LOC")
    (forced,) = project.run(force=True).records
    project.write_suite('reuse = "trust"')
    result = project.run()
    assert (result.rows[0].score, result.records[0].timing) == (0, forced.timing)


def test_pass_that_ran_out_of_memory_is_not_resumed(project):
    project.write("test.conll", build_conll_text(DOCUMENT_COUNT, "Test"))
    leak = "    self.leaked.append(b'x' * 1_000_000 * len(batch))\n    return"
    project.write_adapter("leaked = []" + PERFECT_PREDICT.replace("    return", leak))
    project.write_suite(
        'reuse = "trust"\nmax_memory_mb = 180', top="runs = 1\nbatch_size = 7\nwarm_up_documents = 1"
    )
    for _ in range(2):
        assert "ran out of memory in predict" in project.measure_row().reason


def test_temporary_file_is_not_a_dependency(project):
    project.write_adapter(f"""
def load(self, context):
    self.directory = __import__("tempfile").TemporaryDirectory()
    subprocess.run(["touch", self.directory.name + "/names"])
    Path(self.directory.name, "names").read_text(){PERFECT_PREDICT}""")
    first = project.run()
    assert project.run().reused == first.records


def test_each_machine_keeps_its_own_predictions(project, monkeypatch, predicted_inputs):
    for label_map in ("", 'label_map = { ORG = "PER" }'):
        predicted_inputs.clear()
        write_suite(project, f'adapter = "crf"\n{label_map}')
        for name in ("First CPU", "Second CPU"):
            monkeypatch.setattr("nlpbench.host.machine._read_cpu_name", lambda name=name: name)
            project.run()
    assert predicted_inputs == []
