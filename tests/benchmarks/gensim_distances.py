# /// script
# requires-python = "<3.14"  # gensim has no build for later versions
# dependencies = ["gensim", "pot"]
# ///
"""Computes Word Mover's Distances with gensim, in a separate interpreter.

Reads JSON lines from stdin: an object that maps words to vectors, then batches of text pairs.
Prints one JSON line of distances for each batch.
"""

import json
import sys

from gensim.models import KeyedVectors

vectors_by_word = json.loads(sys.stdin.readline())
dimension = len(next(iter(vectors_by_word.values())))
keyed_vectors = KeyedVectors(dimension)
keyed_vectors.add_vectors(list(vectors_by_word), list(vectors_by_word.values()))
for line in sys.stdin:
    distances = [
        keyed_vectors.wmdistance(left.split(), right.split(), norm=False) for left, right in json.loads(line)
    ]
    print(json.dumps(distances), flush=True)
