"""The covariance of one block, and of one block from each of several correlated populations.

Throughout, W = Gamma0 - Gamma1, B = Gamma1 and H_n = W + nB. Stacking is by population, then vector, then feature.
"""

from typing import NamedTuple

import numpy as np

from vicinal.equicorrelation.canonical import is_positive_definite
from vicinal.errors import InputError


def check_covariance(within: np.ndarray, between: np.ndarray, size: int) -> None:
    """Refuse W and B unless both W and H_n are positive definite, as a block of `size` vectors needs."""
    if not is_positive_definite(within):
        raise InputError("The covariance is invalid: W = Gamma0 - Gamma1 is not positive definite.")
    if not is_positive_definite(within + size * between):
        raise InputError(
            f"The covariance is invalid for a block of {size}: Gamma0 + {size - 1} Gamma1 is not positive definite."
        )


def block_matrix(own: np.ndarray, shared: np.ndarray, size: int) -> np.ndarray:
    """The dense I (x) own + J (x) shared: Sigma_n from W and B, or its inverse from A and D_n."""
    return np.kron(np.eye(size), own) + np.kron(np.ones((size, size)), shared)


def block_inverse(within: np.ndarray, between: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """A = W^-1 and D_n = -W^-1 B H_n^-1, with Sigma_n^-1 = I (x) A + J (x) D_n.

    >>> block_inverse(np.array([[1.0]]), np.array([[1.0]]), 3)
    (array([[1.]]), array([[-0.25]]))
    """
    check_covariance(within, between, size)
    own = np.linalg.inv(within)
    return own, -own @ between @ np.linalg.inv(within + size * between)


def block_log_determinant(within: np.ndarray, between: np.ndarray, size: int) -> float:
    """log|Sigma_n| = (n - 1) log|W| + log|H_n|."""
    check_covariance(within, between, size)
    return float((size - 1) * np.linalg.slogdet(within)[1] + np.linalg.slogdet(within + size * between)[1])


class JointCovariance(NamedTuple):
    """Of one block from each of K populations, drawn together."""

    sizes: np.ndarray  # (K,) n_k
    within: np.ndarray  # (K, m, m) W_k
    shared: np.ndarray  # (K, K, m, m) B_k at [k, k]; at [k, l], G_kl = Cov(vector of k, vector of l) = G_lk'

    @classmethod
    def of_two(cls, sizes: np.ndarray, within: np.ndarray, between: np.ndarray, cross: np.ndarray) -> "JointCovariance":
        """From two populations' W and B (2, m, m) and the paper's Gamma (m, m), which need not be symmetric."""
        return cls(np.asarray(sizes), np.asarray(within), np.array([[between[0], cross], [cross.T, between[1]]]))

    def of_means(self) -> np.ndarray:
        """M (Km, Km), the covariance of the stacked block means. Refuses a joint covariance that is invalid."""
        blocks = self.shared.astype(float)
        for label, (size, within) in enumerate(zip(self.sizes, self.within, strict=True)):
            check_covariance(within, self.shared[label, label], size)
            blocks[label, label] += within / size
        covariance = np.block([list(row) for row in blocks])
        if not is_positive_definite(covariance):
            raise InputError(
                "The joint covariance is invalid: the covariance between populations is too large for that of their "
                "block means to be positive definite."
            )
        return covariance

    def mean_precision(self) -> np.ndarray:
        """Q = M^-1, as (K, K, m, m)."""
        count, features = self.within.shape[:2]
        return np.linalg.inv(self.of_means()).reshape(count, features, count, features).swapaxes(1, 2)

    def log_determinant(self) -> float:
        """log|M| + sum of (n_k - 1) log|W_k| + m log n_k."""
        own = (self.sizes - 1) * np.linalg.slogdet(self.within)[1] + self.within.shape[1] * np.log(self.sizes)
        return float(np.linalg.slogdet(self.of_means())[1] + own.sum())

    def inverse(self) -> "JointCovariance":
        """The inverse, which has the same structure. Its `shared` holds the paper's [[D_1, T], [V, D_2]]."""
        shared = self.mean_precision() / np.outer(self.sizes, self.sizes)[..., None, None]
        own, labels = np.linalg.inv(self.within), np.arange(len(self.sizes))
        shared[labels, labels] -= own / self.sizes[:, None, None]
        return JointCovariance(self.sizes, own, shared)

    def dense(self) -> np.ndarray:
        """The whole matrix, of side m * sum(n_k)."""
        labels = np.repeat(np.arange(len(self.sizes)), self.sizes)
        blocks, vectors = self.shared[labels][:, labels].astype(float), np.arange(len(labels))
        blocks[vectors, vectors] += self.within[labels]
        return np.block([list(row) for row in blocks])
