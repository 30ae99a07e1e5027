"""A trained random forest as NumPy arrays. Unlike a pickle, they load without scikit-learn."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, kw_only=True)
class TreeEnsemble:
    """Every array except `roots` has an entry per node. Both children of a leaf are the leaf itself.

    The field names are the keys of the stored file.
    """

    roots: NDArray[Any]
    children: NDArray[Any]
    feature: NDArray[Any]
    threshold: NDArray[Any]
    probability: NDArray[Any]

    @classmethod
    def from_classifier(cls, classifier: Any) -> Self:
        trees = [estimator.tree_ for estimator in classifier.estimators_]
        roots = np.cumsum([0, *(tree.node_count for tree in trees[:-1])])
        children = []
        for root, tree in zip(roots, trees, strict=True):
            pairs = np.column_stack([tree.children_left, tree.children_right])
            children.append(root + np.where(pairs < 0, np.arange(len(pairs))[:, None], pairs))
        return cls(
            roots=roots,
            children=np.concatenate(children),
            feature=np.concatenate([tree.feature.clip(min=0) for tree in trees]),
            threshold=np.concatenate([tree.threshold for tree in trees]),
            probability=np.concatenate([tree.value[:, 0, -1] for tree in trees]),
        )

    @classmethod
    def load(cls, path: Path) -> Self:
        with np.load(path) as arrays:
            return cls(**arrays)

    def save(self, path: Path) -> None:
        np.savez_compressed(path, **vars(self))

    def predict_probabilities(self, rows: NDArray[Any]) -> NDArray[Any]:
        """Return the probability of the positive class for each of the feature `rows`."""
        row_offsets = np.arange(0, rows.size, rows.shape[1])[:, None]
        nodes = np.tile(self.roots, (len(rows), 1))
        while True:
            goes_right = rows.take(row_offsets + self.feature.take(nodes)) > self.threshold.take(nodes)
            next_nodes = self.children.take(2 * nodes + goes_right)
            if np.array_equal(next_nodes, nodes):
                return np.asarray(self.probability.take(nodes).mean(axis=1))
            nodes = next_nodes
