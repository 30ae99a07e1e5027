"""Readers for the file formats of NER and summarization corpora."""
