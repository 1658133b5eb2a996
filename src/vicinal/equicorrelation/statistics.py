"""The sufficient statistics of equicorrelated blocks, which merge across chunks of data."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from vicinal.errors import InputError

_SPARSE_FROM = 100_000  # rows; beyond this, one pass over whole rows beats a pass for each column


@dataclass(frozen=True)
class BlockStatistics:
    """All that the likelihood needs from N blocks of m-vectors in K classes.

    >>> X = np.array([[0.0], [2.0], [5.0]])
    >>> BlockStatistics.from_rows(X, labels=np.array([0, 0, 1]), blocks=np.array([7, 7, 9])).means.tolist()
    [[1.0], [5.0]]
    """

    ids: np.ndarray  # (N,) each block's number, ascending
    labels: np.ndarray  # (N,) its class, 0..K-1
    sizes: np.ndarray  # (N,) n_h, at least 1
    means: np.ndarray  # (N, m) y_h
    scatter: np.ndarray  # (K, m, m) each class's summed scatter of vectors about their own block's mean

    @classmethod
    def from_rows(
        cls, X: np.ndarray, labels: np.ndarray, blocks: np.ndarray, n_classes: int | None = None
    ) -> "BlockStatistics":
        """Summarise rows X (n, m), given each row's class position and block number (small integers from 0).

        Give `n_classes` for a chunk that may lack the last class.
        """
        n_classes = int(labels.max()) + 1 if n_classes is None else n_classes
        counts, means = block_means(X, blocks)
        block_labels = np.zeros(len(counts), np.intp)
        block_labels[blocks] = labels
        if (mixed := block_labels[blocks] != labels).any():
            raise InputError(f"Block {blocks[mixed.argmax()]} has rows of more than one class.")
        scatter = scatter_by(labels, X - means.take(blocks, axis=0), n_classes)
        ids = np.flatnonzero(counts)
        return cls(ids, block_labels[ids], counts[ids], means[ids], scatter)

    @classmethod
    def from_blocks(cls, classes: Iterable[Iterable[np.ndarray]]) -> "BlockStatistics":
        """Summarise `classes[class][block]`, each block an (n, m) array."""
        labelled = [(label, block) for label, blocks in enumerate(classes) for block in blocks]
        numbers = np.repeat(np.arange(len(labelled)), [len(block) for _, block in labelled])
        labels = np.array([label for label, _ in labelled])
        return cls.from_rows(np.concatenate([block for _, block in labelled], dtype=float), labels[numbers], numbers)

    @classmethod
    def merge(cls, parts: Iterable["BlockStatistics"]) -> "BlockStatistics":
        """The statistics of all the parts' rows together. A block may be split among parts."""
        parts = list(parts)
        part_ids, labels, sizes, means = (
            np.concatenate([getattr(part, field) for part in parts]) for field in ("ids", "labels", "sizes", "means")
        )
        ids, first, position = np.unique(part_ids, return_index=True, return_inverse=True)
        if (mixed := labels[first][position] != labels).any():
            raise InputError(f"Block {part_ids[mixed.argmax()]} has rows of more than one class.")
        total = np.bincount(position, sizes).astype(np.intp)
        merged = sums_by(position, sizes[:, None] * means, len(ids)) / total[:, None]
        between_parts = scatter_by(labels, np.sqrt(sizes)[:, None] * (means - merged[position]), parts[0].n_classes)
        return cls(ids, labels[first], total, merged, between_parts + sum(part.scatter for part in parts))

    @property
    def n_classes(self) -> int:
        return len(self.scatter)

    @property
    def n_features(self) -> int:
        return self.means.shape[1]

    @property
    def within_dof(self) -> int:
        """nu: the number of vectors less the number of blocks."""
        return int(self.sizes.sum()) - len(self.sizes)

    @property
    def block_counts(self) -> np.ndarray:
        """(K,) blocks in each class."""
        return np.bincount(self.labels, minlength=self.n_classes)

    @property
    def row_counts(self) -> np.ndarray:
        """(K,) vectors in each class."""
        return np.bincount(self.labels, self.sizes, self.n_classes)

    def class_sums(self, values: np.ndarray) -> np.ndarray:
        """Sum (N, m) values over the blocks of each class, giving (K, m)."""
        return sums_by(self.labels, values, self.n_classes)

    def class_averages(self, weights: np.ndarray) -> np.ndarray:
        """(K, m) averages of the block means, with (N,) weights."""
        return self.class_sums(weights[:, None] * self.means) / self.class_sums(weights[:, None])

    def of_class(self, label: int) -> "BlockStatistics":
        """One class alone, as a problem with K = 1."""
        mine = self.labels == label
        return BlockStatistics(
            self.ids[mine], np.zeros(mine.sum(), np.intp), self.sizes[mine], self.means[mine], self.scatter[[label]]
        )


def sums_by(keys: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    """(count, m) sums in float64 of the (n, m) values that share a key."""
    if len(keys) < _SPARSE_FROM or values.shape[1] < 3:
        return np.stack([np.bincount(keys, column, count) for column in values.T], axis=1)
    from scipy.sparse import csc_array

    return csc_array((np.ones(len(keys)), keys, np.arange(len(keys) + 1)), shape=(count, len(keys))) @ values


def scatter_by(keys: np.ndarray, deviations: np.ndarray, count: int) -> np.ndarray:
    """(count, m, m) sums of d d' over the (n, m) deviations that share a key."""
    order = np.argsort(keys.astype(np.min_scalar_type(count)), kind="stable")  # small integers sort in linear time
    members = np.split(deviations.take(order, axis=0), np.cumsum(np.bincount(keys, minlength=count))[:-1])
    return np.stack([rows.T @ rows for rows in members])


def block_means(X: np.ndarray, blocks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(N,) sizes and (N, m) means of the rows that share a block number; the mean of an unused number is zero."""
    sizes = np.bincount(blocks)
    return sizes, sums_by(blocks, X, len(sizes)) / np.maximum(sizes, 1)[:, None]
