"""The adapter for spaCy's entity recognizer."""
