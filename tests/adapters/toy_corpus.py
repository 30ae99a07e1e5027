"""A synthetic NER corpus with a vocabulary small enough for any tagger to learn in seconds."""

import random

from nlpbench_corpora.tags import encode_stacks

WORDS = ["we", "saw", "then", "left", "for", "with", "and", "again", "today", "."]
PEOPLE = ["Annabella", "Karel", "Marta"]
LOCATIONS = ["Praha", "Ostrava"]
IRREGULAR_TOKENS = ["", " ", "\u200b", "\xa0", "12 500"]


def annotate_tokens(tokens, nested=False):
    """Return `tokens` and their spans. Locations get the label O, an entity type in extended CNEC."""
    spans = []
    for index, token in enumerate(tokens):
        if token in PEOPLE or token in LOCATIONS:
            spans.append((index, index + 1, "PER" if token in PEOPLE else "O"))
        elif token == "Bank":
            spans.append((index, index + 5, "ORG"))
    if not nested:
        spans = [span for span in spans if "Bank" not in tokens[max(0, span[0] - 4) : span[0]]]
    return tokens, spans


def generate_examples(count, seed, nested=False):
    generator = random.Random(seed)
    phrases = [[word] for word in [*WORDS, *WORDS, *PEOPLE, *LOCATIONS, *IRREGULAR_TOKENS]]
    phrases += [["Bank", "Of", "Greater", location, "Ltd"] for location in LOCATIONS]
    phrases += [PEOPLE[:2], PEOPLE[1:]]
    sentences = (generator.choices(phrases, k=generator.randint(2, 12)) for _ in range(count))
    return [
        annotate_tokens([token for phrase in sentence for token in phrase], nested) for sentence in sentences
    ]


def create_edge_cases(nested):
    return [
        annotate_tokens(tokens, nested)
        for tokens in (
            [*WORDS * 60, "Karel", "left"],  # more than 512 subword tokens
            ["we", *IRREGULAR_TOKENS, "saw", "Marta", "", "for", "Praha"],
            ["we", "saw", "Annabella", "today"],  # a word of three subword tokens
            ["we", "saw", "Karel", "Marta", "today"],  # adjacent entities with the same label
            ["with", "Bank", "Of", "Greater", "Praha", "Ltd", "today"],
        )
    ]


def format_conll(examples):
    return "".join(
        "".join(
            f"{token}\t{'|'.join(stack) or 'O'}\n"
            for token, stack in zip(tokens, encode_stacks(spans, len(tokens)), strict=True)
        )
        + "\n"
        for tokens, spans in examples
    )
