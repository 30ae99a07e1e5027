"""Utilities shared by the NER and summarization adapters."""
