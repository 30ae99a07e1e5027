"""Adapters for named entity recognizers."""
