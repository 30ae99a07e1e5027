"""The built-in summarization adapters."""
