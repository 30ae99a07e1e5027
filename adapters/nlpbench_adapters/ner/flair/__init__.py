"""The adapter for Flair's entity recognizer."""
