"""Metrics compute per-document statistics, which `evaluation` aggregates into scores with intervals."""
