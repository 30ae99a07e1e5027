"""The adapter for CoreNLP's entity recognizer."""
