"""Timed runs, the sampling of their documents, and the detection of persistent caches."""
