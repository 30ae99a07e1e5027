"""Turns a suite into records: plan, train, score, time."""
