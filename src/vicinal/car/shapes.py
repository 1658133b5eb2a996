"""What the paper's model leaves out: skewed features, heavy tails, and a covariance for each class."""

import numpy as np
from scipy.special import ndtri

_DOF = 10
_LEAST_RIDGE = 0.02
_KNOTS = 256


class NormalScores:
    """Maps each feature through its training ranks to a standard normal. Values past the range take its ends."""

    def __init__(self, features: np.ndarray) -> None:
        self._curves = []
        for column in features.T:
            values, counts = np.unique(column, return_counts=True)
            scores = ndtri((np.cumsum(counts) - counts / 2) / len(column))
            knots = np.unique(np.searchsorted(scores, np.linspace(scores[0], scores[-1], _KNOTS)))
            self._curves.append((values[knots], scores[knots]))

    def __call__(self, features: np.ndarray) -> np.ndarray:
        return np.array([np.interp(column, *curve) for column, curve in zip(features.T, self._curves, strict=True)]).T


class ClassShapes:
    """A Student t for each class, whose scale matrix is the class's own, shrunk towards the pooled one.

    Values are (blocks, sites, d), and the blocks are taken as independent.
    """

    def __init__(self, values: np.ndarray, labels: np.ndarray) -> None:
        _, size, width = values.shape
        self._labels, self._counts = labels, np.bincount(labels)
        classes = range(len(self._counts))
        self._means = np.stack([values[:, labels == label].mean(axis=1) for label in classes], axis=1)
        self._residuals = values - self._means[:, labels]
        scatters = np.array([own.mT @ own for own in (self._residuals[:, labels == label] for label in classes)])
        self._borrowed = (width + 2) / size  # each class borrows as much of the pooled scatter as d + 2 sites have
        self._divisors = self._counts + width + 2
        ridge = max(_LEAST_RIDGE, width / (size + width)) * (values.var(axis=1) + 1e-12)
        scales = (scatters + self._borrowed * scatters.sum(axis=0)) / self._divisors[:, None, None, None]
        roots = np.linalg.cholesky(scales + ridge[:, None] * np.eye(width))
        self._whiteners = np.linalg.inv(roots).mT
        self._log_volumes = np.log(np.diagonal(roots, axis1=2, axis2=3)).sum(axis=(1, 2))

    def log_density(self, values: np.ndarray, left_out: np.ndarray | None = None) -> np.ndarray:
        """(t, K), up to a constant. `left_out` (t,) names a training row for each target to be fitted without."""
        width, densities = values.shape[2], np.empty((values.shape[1], len(self._counts)))
        if left_out is not None:
            labels, residuals = self._labels[left_out], self._residuals[:, left_out]
            others = np.maximum(self._counts[labels] - 1, 1)
        for label, whitener in enumerate(self._whiteners):
            white = _times(values - self._means[:, [label]], whitener)
            if left_out is None:
                distance, log_volume = _dot(white, white), self._log_volumes[label]
            else:
                # Without the row, its class's mean moves away and each scale matrix loses a term of rank one.
                own, lost = labels == label, _times(residuals, whitener)
                white += lost * (own / others)[:, None]
                share = (1 + 1 / others) * (own + self._borrowed) / self._divisors[label]
                remaining = np.maximum(1 - share * _dot(lost, lost), 1e-12)
                inflation = self._divisors[label] / (self._divisors[label] - own)
                distance = (_dot(white, white) + share * _dot(white, lost) ** 2 / remaining) / inflation
                log_volume = self._log_volumes[label] + (np.log(remaining) + width * np.log(inflation)).sum(axis=0) / 2
            densities[:, label] = -log_volume - (_DOF + width) / 2 * np.log1p(distance / _DOF).sum(axis=0)
        return densities


def _times(rows: np.ndarray, matrices: np.ndarray) -> np.ndarray:
    return rows * matrices if matrices.shape[-1] == 1 else rows @ matrices  # matmul is slow on 1 x 1 matrices


def _dot(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.einsum("btd,btd->bt", first, second)
