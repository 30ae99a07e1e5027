"""Benchmarks VERT's Word Mover's Distance against gensim's."""

import json
import subprocess
from pathlib import Path

import pytest
from uv import find_uv_bin

from nlpbench.metrics.vert.distance import WordMover
from nlpbench.metrics.vert.metric import ENGLISH_ENCODER
from nlpbench.metrics.vert.models import load_word_vectors
from nlpbench_corpora.locate import open_corpus

GENSIM_SCRIPT_PATH = Path(__file__).with_name("gensim_distances.py")


def test_word_movers_distance_outperforms_gensim(shared, time_interleaved, report_metrics):
    """Each pair is two references of a DUC 2004 document. Both implementations use the same vectors."""
    documents = open_corpus("duc2004").splits["test"]
    pairs = [[reference.lower() for reference in document.gold[:2]] for document in documents]
    look_up_vector = load_word_vectors(ENGLISH_ENCODER)
    words = (word for pair in pairs for text in pair for word in text.split())
    vectors_by_word = {word: entry[1] for word in words if (entry := look_up_vector(word))}
    word_mover = WordMover(
        lambda word: (word, vectors_by_word[word]) if word in vectors_by_word else None, ()
    )

    def compute_distances(batch):
        return [word_mover(*pair) for pair in batch]

    command = [find_uv_bin(), "run", "--quiet", "--no-config", GENSIM_SCRIPT_PATH]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

        def compute_gensim_distances(batch):
            print(json.dumps(batch), file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        serializable_vectors = {word: vector.tolist() for word, vector in vectors_by_word.items()}
        print(json.dumps(serializable_vectors), file=process.stdin)
        assert compute_distances(pairs) == pytest.approx(compute_gensim_distances(pairs), abs=1e-6)
        milliseconds = time_interleaved(
            {"ours": compute_distances, "gensim": compute_gensim_distances}, pairs, rounds=5
        )
    report_metrics(**milliseconds, ratio=milliseconds["gensim"] / milliseconds["ours"])
    assert milliseconds["gensim"] >= 2 * milliseconds["ours"]
