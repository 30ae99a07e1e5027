"""The adapter protocol and the built-in adapters.

An adapter's module imports its framework inside methods, so that it is importable without the framework.
"""
