"""Extractive summarizers, which score the sentences of a text and output the top-scoring ones."""
