"""Renders report blocks in each output format."""
