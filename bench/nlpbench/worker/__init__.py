"""The process in which an adapter runs and is measured.

It imports only the standard library and the adapter, because its imports count as memory use.
"""

NLPBENCH_PACKAGES = ("nlpbench", "nlpbench_adapters", "nlpbench_corpora")
READY_LINE = "nlpbench worker ready"
