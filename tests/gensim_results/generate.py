# /// script
# requires-python = "<3.14"  # gensim has no later build
# dependencies = ["gensim==4.4.0", "pot"]
# ///
"""Writes the vector files in this directory, and gensim's results on them: `uv run generate.py`."""

import json
import random
from pathlib import Path

import numpy as np
from gensim.models import FastText, KeyedVectors
from gensim.models.fasttext import load_facebook_vectors, save_facebook_model

DIRECTORY = Path(__file__).parent
WORDS = [
    "<s>",
    "</s>",
    "the",
    "Cats",
    "cats",
    "dogs",
    "chase",
    "mice",
    "birds",
    "sleep",
    "kůň",
    "猫",
    "a\xa0b",
]
NGRAM_RANGES = {"fasttext.bin": (3, 6), "fasttext-unigrams.bin": (1, 2), "fasttext-no-ngrams.bin": (3, 0)}

vectors = KeyedVectors(6)
vectors.add_vectors(WORDS, np.random.default_rng(0).normal(size=(len(WORDS), 6)))
vectors_by_file = {}
for name, is_binary, has_header in (
    ("word2vec.bin", True, True),
    ("word2vec.vec", False, True),
    ("glove.txt", False, False),
):
    path = str(DIRECTORY / name)
    vectors.save_word2vec_format(path, binary=is_binary, write_header=has_header)
    vectors_by_file[name] = KeyedVectors.load_word2vec_format(
        path, binary=is_binary, no_header=not has_header
    )
for name, (min_length, max_length) in NGRAM_RANGES.items():
    model = FastText(
        [WORDS], vector_size=4, min_count=1, bucket=50, min_n=min_length, max_n=max_length, workers=1
    )
    save_facebook_model(model, str(DIRECTORY / name))
    vectors_by_file[name] = load_facebook_vectors(str(DIRECTORY / name))

generator = random.Random(0)
pairs = [
    [["mice", *generator.choices([*WORDS[4:10], "unknown"], k=generator.randint(0, 9))] for _ in range(2)]
    for _ in range(100)
]
pairs.append([["cats", "chase", "mice"], ["dogs", "sleep"]])
expected = {
    "vectors": {
        name: dict(zip(table.index_to_key, table.vectors.tolist(), strict=True))
        for name, table in vectors_by_file.items()
    },
    "distances": {
        f"{' '.join(left)}|{' '.join(right)}": vectors.wmdistance(left, right, norm=False)
        for left, right in pairs
    },
}
(DIRECTORY / "expected.json").write_text(json.dumps(expected) + "\n", encoding="utf-8")
