"""Benchmarks the speed of TextRank and beam search, and the peak memory of seq2seq training."""

import subprocess
import sys

import pytest
from threadpoolctl import threadpool_limits

from nlpbench_adapters.common.sentences import SentenceSplitter
from nlpbench_adapters.protocol import Context
from nlpbench_adapters.summarization.extractive.textrank import TextRank
from nlpbench_adapters.summarization.extractive.word_overlap import WORD_PATTERN
from nlpbench_adapters.summarization.neural.seq2seq import Seq2Seq
from nlpbench_adapters.summarization.neural.vocabulary import END
from nlpbench_corpora.locate import open_corpus

PRINT_PEAK_KIB_CODE = "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
SETUP_CODE = """
import random, sys
from pathlib import Path
from nlpbench_adapters.protocol import Context
from nlpbench_adapters.summarization.example_store import ExampleStore
from nlpbench_adapters.summarization.neural.seq2seq import Seq2Seq

class RandomArticles:
    def __init__(self, article_count, token_count=None):
        self.article_count = article_count
        self.token_count = token_count
    def __len__(self):
        return self.article_count
    def __iter__(self):
        generator = random.Random(0)
        words = [f"w{index}" for index in range(30_000)]
        for _ in range(self.article_count):
            tokens = generator.choices(words, k=self.token_count or generator.randint(4, 20))
            yield " ".join(tokens), " ".join(tokens[: 12 if self.token_count else 3])

context = Context(Path(sys.argv[1]), language="cs")
"""
LONG_ARTICLE_TRAINING_CODE = "Seq2Seq(steps=2, copy=True).train(RandomArticles(4, 17_500), [], context)"
BATCHING_CODE_TEMPLATE = """
articles = RandomArticles({article_count})
codec = Seq2Seq()._build_codec(articles, context)
store = ExampleStore(context.model_dir / "store", codec.encode_examples(articles))
assert sum(len(store.read_examples(batch)) for batch in store.iter_epoch_batches(4096, 0)) == len(articles)
"""


def measure_peak_megabytes(code, model_directory):
    """Run `code` after `SETUP_CODE` in a new process, and return that process's peak RSS."""
    process = subprocess.run(
        [sys.executable, "-c", f"{SETUP_CODE}{code}\n{PRINT_PEAK_KIB_CODE}", model_directory],
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stderr
    return int(process.stdout.split()[-1]) * 1024 / 1e6


def test_textrank_outperforms_sumy(shared, time_interleaved, report_metrics, tmp_path):
    """sumy uses nlpbench's sentence splitter and word pattern, because its tokenizer needs a download."""
    from sumy.parsers.plaintext import PlaintextParser
    from sumy.summarizers.text_rank import TextRankSummarizer

    class SumyTokenizer:
        to_sentences = staticmethod(SentenceSplitter("cs").split)
        to_words = staticmethod(WORD_PATTERN.findall)

    adapter = TextRank()
    adapter.load(Context(tmp_path, language="cs"))
    sumy_summarizer = TextRankSummarizer()

    def summarize_with_sumy(batch):
        return [sumy_summarizer(PlaintextParser(text, SumyTokenizer).document, 1) for text in batch]

    texts = [article.input for article in open_corpus("sumeczech").splits["test"]]
    with threadpool_limits(1):
        milliseconds = time_interleaved(
            {"ours": adapter.predict, "sumy": summarize_with_sumy}, texts, rounds=5
        )
    report_metrics(**milliseconds, ratio=milliseconds["sumy"] / milliseconds["ours"])
    assert milliseconds["sumy"] >= 5 * milliseconds["ours"]


@pytest.mark.parametrize(
    "options", [{}, {"tokens": "pieces", "vocabulary_size": 4000, "copy": True}], ids=["words", "pieces"]
)
def test_batched_beam_search_outperforms_unbatched(
    shared, time_interleaved, report_metrics, tmp_path, options
):
    """The full-size network trains for only 5 steps, so summaries are forced to a typical 12 words."""
    import torch

    torch.set_num_threads(1)
    splits = {
        name: [(article.input, article.gold[0]) for article in split]
        for name, split in open_corpus("czech-leads").splits.items()
    }
    adapter = Seq2Seq(**options, steps=5, beam_size=8, max_words=12)
    context = Context(tmp_path, language="cs")
    adapter.train(splits["train"], [], context)
    adapter.load(context)
    adapter.search.network.scores.bias.data[END] = -99
    predictors = {
        "batched": adapter.predict,
        "single": lambda batch: [adapter.predict([text]) for text in batch],
    }
    milliseconds = time_interleaved(predictors, [text for text, _ in splits["dev"][:64]], rounds=3)
    report_metrics(**milliseconds, ratio=milliseconds["single"] / milliseconds["batched"])
    assert milliseconds["single"] >= 3 * milliseconds["batched"]


def test_seq2seq_trains_on_17500_token_articles_within_4_gigabytes(benchmark, report_metrics, tmp_path):
    peak_megabytes = benchmark.pedantic(measure_peak_megabytes, (LONG_ARTICLE_TRAINING_CODE, tmp_path))
    report_metrics(peak_mb=peak_megabytes)
    assert peak_megabytes < 4000


def test_example_store_reads_and_batches_in_constant_memory(benchmark, report_metrics, tmp_path):
    small_corpus_megabytes, large_corpus_megabytes = benchmark.pedantic(
        lambda: [
            measure_peak_megabytes(BATCHING_CODE_TEMPLATE.format(article_count=article_count), tmp_path)
            for article_count in (100_000, 1_000_000)
        ]
    )
    report_metrics(mb_at_100_000=small_corpus_megabytes, mb_at_1_000_000=large_corpus_megabytes)
    assert large_corpus_megabytes < 1.1 * small_corpus_megabytes
