"""Records: their schema, their store, and the redaction of what they may not publish."""

from nlpbench.records.schema import Record

__all__ = ["Record"]
