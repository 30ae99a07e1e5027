"""Benchmarks the NER adapters against direct calls of their frameworks, on one thread and CoNLL-2003 dev."""

from pkgutil import resolve_name

import pytest
from threadpoolctl import threadpool_limits

from nlpbench_adapters.common.hardware import has_any_instruction_set
from nlpbench_adapters.protocol import Context
from nlpbench_adapters.registry import BUILT_IN_ADAPTERS
from nlpbench_corpora.locate import open_corpus
from tests.benchmarks.direct_calls import PREDICTOR_BUILDERS
from tests.support import SHARED_DIRECTORY

BERT_MODEL = "dslim/bert-base-NER"
SYSTEMS = {
    "crf": ("crf", {"steps": 20}),
    "spacy": ("spacy", {"steps": 60}),
    "flair": ("flair", {"steps": 30}),
    "stanza": ("stanza", {"steps": 30}),
    "corenlp": ("corenlp", {"steps": 40, "train_heap_mb": 2048}),
    "nametag": ("nametag", {"model": str(SHARED_DIRECTORY / "models/nametag-cnec2.0-small.ner")}),
    "fp32": ("transformers", {"model": BERT_MODEL}),
    "int8": ("transformers", {"model": BERT_MODEL, "precision": "int8"}),
}
"""Maps a system's name to its adapter's name and options."""


@pytest.fixture
def conll_splits(shared):
    return {
        name: [(sentence.input, sentence.gold) for sentence in split]
        for name, split in open_corpus("conll2003").splits.items()
    }


@pytest.fixture
def load_system(conll_splits, tmp_path_factory):
    """Return a function that loads a system of `SYSTEMS`, and returns its adapter and model directory.

    Training is short, because prediction speed barely depends on the model's accuracy.
    """
    pytest.importorskip("torch").set_num_threads(1)

    def load_system(system):
        adapter_name, options = SYSTEMS[system]
        adapter = resolve_name(BUILT_IN_ADAPTERS[adapter_name])(**options)
        context = Context(tmp_path_factory.getbasetemp() / system)
        context.model_dir.mkdir(exist_ok=True)
        if "model" not in options:
            adapter.train(conll_splits["train"][:1000], [], context)
        if hasattr(adapter, "prepare"):
            adapter.prepare(context)
        adapter.load(context)
        return adapter, context.model_dir

    with threadpool_limits(1):
        yield load_system


def sample_sentences(split, sentence_count):
    """Return the tokens of `sentence_count` evenly spaced sentences of `split`."""
    return [tokens for tokens, _ in split[:: len(split) // sentence_count][:sentence_count]]


@pytest.mark.parametrize("system", SYSTEMS)
def test_adapter_runs_within_five_percent_of_fastest_direct_call(
    load_system, conll_splits, time_interleaved, report_metrics, system
):
    adapter_name, _ = SYSTEMS[system]
    adapter, model_directory = load_system(system)
    direct_predictors = PREDICTOR_BUILDERS[adapter_name](adapter, model_directory)
    predictors = {"adapter": lambda batch: list(adapter.predict(batch)), **direct_predictors}
    is_transformer = adapter_name == "transformers"
    sentences = sample_sentences(conll_splits["dev"], 64 if is_transformer else 256)
    milliseconds = time_interleaved(predictors, sentences, rounds=3 if is_transformer else 7)
    ratio = milliseconds["adapter"] / min(milliseconds[name] for name in direct_predictors)
    report_metrics(**milliseconds, ratio=ratio)
    assert ratio <= 1.05


@pytest.fixture(scope="module")
def int8_metrics_cache():
    return {}


@pytest.fixture
def get_int8_metrics(int8_metrics_cache, load_system, conll_splits, time_interleaved):
    """Return a function that times int8, fp32 and the default pipeline once per module."""

    def measure_metrics():
        pipeline = pytest.importorskip("transformers").pipeline("ner", BERT_MODEL)
        predictors = {system: load_system(system)[0].predict for system in ("fp32", "int8")}
        predictors["pipeline"] = lambda batch: pipeline(list(map(" ".join, batch)))
        milliseconds = time_interleaved(predictors, sample_sentences(conll_splits["dev"], 128), rounds=2)
        speedups = {
            f"gain over {baseline}": milliseconds[baseline] / milliseconds["int8"]
            for baseline in ("pipeline", "fp32")
        }
        return milliseconds | speedups

    def get_int8_metrics():
        if not int8_metrics_cache:
            int8_metrics_cache.update(measure_metrics())
        return int8_metrics_cache

    return get_int8_metrics


# The case that runs second reads the cache, so it does not call `benchmark`.
@pytest.mark.filterwarnings("ignore:Benchmark fixture was not used")
@pytest.mark.parametrize(("baseline", "min_speedup"), [("pipeline", 10), ("fp32", 4)])
def test_int8_outperforms_baseline(get_int8_metrics, report_metrics, baseline, min_speedup):
    metrics = get_int8_metrics()
    report_metrics(**metrics)
    speedup = metrics[f"gain over {baseline}"]
    if speedup < min_speedup and not has_any_instruction_set("avx512_vnni", "avx_vnni", "amx_int8"):
        pytest.xfail("without int8 dot-product instructions, int8 has about twice the throughput of fp32")
    assert speedup >= min_speedup
