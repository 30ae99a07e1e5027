"""A synthetic headline task that a tiny network learns in seconds, and helpers to train and load adapters."""

import random
import string

from nlpbench_adapters.protocol import Context

FILLERS = ["today", "again", "quietly", "then", "soon"]
CITIES = ["Praha", "Brno", "Ostrava"]
TINY_OPTIONS = {
    "embedding_size": 24,
    "hidden_size": 24,
    "attention_size": 16,
    "dropout": 0.0,
    "batch_tokens": 400,
    "steps": 150,
    "max_epochs": 100,
    "learning_rate": 0.02,
    "patience": 10,
}


def generate_pairs(count, seed):
    """Return `(text, headline)` pairs. Each has a random name, which only the copy mechanism can output."""
    generator = random.Random(seed)
    pairs = []
    for _ in range(count):
        name = "".join(generator.choices(string.ascii_lowercase, k=7)).title()
        city = generator.choice(CITIES)
        fillers = " ".join(generator.choices(FILLERS, k=generator.randint(1, 6)))
        pairs.append((f"{name} left {fillers} for {city}.", f"{name} visits {city.lower()}!"))
    return pairs


def tag_capitalized_tokens(sentences):
    return [
        [(index, index + 1, "NAME") for index, token in enumerate(tokens) if token.istitle()]
        for tokens in sentences
    ]


def load_adapter(adapter, directory, *, language="en", **context_fields):
    adapter.load(Context(directory, language=language, **context_fields))
    return adapter


def train_and_load(adapter, directory, train=None, **context_fields):
    context = Context(directory, language="en", **context_fields)
    adapter.train(train or generate_pairs(600, 0), generate_pairs(20, 1), context)
    adapter.load(context)
    return adapter
