"""The entry point of `python -m nlpbench`."""

from nlpbench.cli import main

main()
