"""The basis in which both covariances are diagonal, and the likelihood in it."""

from typing import NamedTuple

import numpy as np

from vicinal.equicorrelation.statistics import BlockStatistics


class Basis(NamedTuple):
    """V and lam with V'WV = I and V'BV = diag(lam), where W = Gamma0 - Gamma1 and B = Gamma1.

    Stacks of matrices give stacks of bases.
    """

    axes: np.ndarray  # (m, m) V
    loadings: np.ndarray  # (m, m) U = WV, the inverse of V'
    ratios: np.ndarray  # (m,) lam, ascending
    log_volume: np.ndarray  # () log|W|

    @classmethod
    def of(cls, within: np.ndarray, between: np.ndarray) -> "Basis":
        """Raises LinAlgError unless `within` is positive definite."""
        root = np.linalg.cholesky(within)
        spread = np.sqrt(diagonal(within))  # inverting without units keeps pivoting from mixing scales
        whitener = np.linalg.inv(root / spread[..., :, None]) / spread[..., None, :]
        ratios, turn = np.linalg.eigh(whitener @ between @ whitener.mT)
        return cls(whitener.mT @ turn, root @ turn, ratios, 2 * np.log(diagonal(root)).sum(axis=-1))

    def non_negative(self) -> "Basis":
        """With the nearest B that is positive semidefinite."""
        return self._replace(ratios=np.maximum(self.ratios, 0))

    def matrix(self, variances: np.ndarray) -> np.ndarray:
        """U diag(d) U' for each d of (..., m): a covariance in the original features."""
        return (self.loadings * variances[..., None, :]) @ self.loadings.mT


class Projection(NamedTuple):
    """Block means in a canonical basis, with the generalised least squares class means."""

    weights: np.ndarray  # (N, m) w_h, the precision of a block's mean
    variances: np.ndarray  # (K, m) p_k, the variance of a class's estimated mean
    centres: np.ndarray  # (K, m) a_k
    residuals: np.ndarray  # (N, m) r_h

    @classmethod
    def of(cls, statistics: BlockStatistics, basis: Basis) -> "Projection":
        means, weights = statistics.means @ basis.axes, mean_precisions(statistics.sizes, basis.ratios)
        variances = 1 / statistics.class_sums(weights)
        centres = variances * statistics.class_sums(weights * means)
        return cls(weights, variances, centres, means - centres[statistics.labels])


def mean_precisions(sizes: np.ndarray, ratios: np.ndarray) -> np.ndarray:
    """(N, m) n / (1 + n lam): the precision of the mean of a block of each size, along each direction."""
    return 1 / (1 / sizes[:, None] + ratios)


def positive_part(matrix: np.ndarray) -> np.ndarray:
    """Symmetric matrices (..., m, m) with their negative eigenvalues set to zero."""
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * np.maximum(values, 0)[..., None, :]) @ vectors.mT


def diagonal(matrices: np.ndarray) -> np.ndarray:
    """(..., m) from (..., m, m)."""
    return np.diagonal(matrices, axis1=-2, axis2=-1)


def is_positive_definite(matrix: np.ndarray) -> bool:
    """Whether a symmetric matrix is so by more than rounding, whatever the features' units."""
    if not (diagonal(matrix) > 0).all():
        return False
    spread = np.sqrt(diagonal(matrix))
    return bool(np.linalg.eigvalsh(matrix / spread / spread[:, None])[0] > 1e-11)
