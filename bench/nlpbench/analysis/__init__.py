"""Analyses of a system's outputs and of the metrics."""
