"""Leaderboards and hardware reports, built only from records."""
