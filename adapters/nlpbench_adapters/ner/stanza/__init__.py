"""The adapter for Stanza's entity recognizer."""
