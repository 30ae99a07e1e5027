"""The base of a comparison: a git revision, another suite, or stored records."""
