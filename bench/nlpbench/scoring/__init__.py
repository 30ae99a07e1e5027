"""Scores outputs that already exist, in memory or in files."""
