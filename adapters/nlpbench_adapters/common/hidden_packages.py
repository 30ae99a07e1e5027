"""The packages that a worker hides from a built-in adapter that does not declare them."""

FRAMEWORKS = frozenset({
    "PIL", "accelerate", "cupy", "flair", "flax", "gensim", "jax", "jpype", "keras", "matplotlib", "mxnet",
    "onnx", "onnxruntime", "pandas", "pyarrow", "scipy", "sklearn", "spacy", "spacy_curated_transformers",
    "spacy_transformers", "stanza", "tensorflow", "torch", "torchvision", "transformers",
})  # fmt: skip
"""Packages that are slow to import, and that other libraries import whenever they are installed."""
