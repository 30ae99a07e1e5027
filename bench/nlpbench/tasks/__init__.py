"""The tasks, NER and summarization: their output validation, metrics and training examples."""
