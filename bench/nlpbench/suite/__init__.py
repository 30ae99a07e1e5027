"""Suite files: their schema, the loader and the built-in suites."""
