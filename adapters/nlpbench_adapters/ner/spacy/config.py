"""The training options and constants that the spaCy adapter shares with the modules that import spaCy."""

from dataclasses import dataclass

PIECE_VECTORS = "nlpbench.PieceVectors.v1"
"""The name of `PieceVectors` in spaCy's registry, and in the config.cfg of a pipeline that uses them."""


@dataclass(frozen=True, kw_only=True)
class SpacyConfig:
    """The architecture of the pipeline to train. `SpacyTagger` documents the fields."""

    component: str
    vectors: str | None
    vectors_from: str | None
    max_vectors: int
    width: int
    depth: int
    dropout: float
