"""The machine that measures: worker processes, memory, GPUs, locks and Python environments."""
