"""Documents and spans, their file formats, and the catalogue of known corpora."""
