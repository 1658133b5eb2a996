"""Stand-ins for missing values, from the values that are there. Labels play no part, so no label can leak."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import ndtri

DRAWS = 16
_SAMPLE_ROWS = 20_000
_REFITS = 2
_BATCH_CELLS = 2**21


class Normal(NamedTuple):
    """A Gaussian over the columns, whose conditional distributions give the missing values."""

    mean: np.ndarray
    scale: np.ndarray
    precision: np.ndarray  # of the standardised columns
    draws: np.ndarray  # (DRAWS, columns) standard normal quantiles, shuffled within each column

    @classmethod
    def fit(cls, values: np.ndarray) -> "Normal":
        """Correlations are shrunk as if by one extra row for each column. No column may be wholly missing."""
        mean, scale = np.nanmean(values, axis=0), np.nanstd(values, axis=0)
        quantiles = np.tile(ndtri((np.arange(DRAWS)[:, None] + 0.5) / DRAWS), len(mean))
        scale = np.where(scale > 0, scale, 1)
        ranks = np.argsort(np.argsort(mean / scale))  # not positions, so that the columns' order changes nothing
        normal = cls(mean, scale, np.eye(len(mean)), np.random.default_rng(0).permuted(quantiles, axis=0)[:, ranks])
        sample = values[:: len(values) // _SAMPLE_ROWS + 1]
        for _ in range(1 + _REFITS * np.isnan(sample).any()):
            standard = (normal.fill(sample) - mean) / normal.scale
            covariance = (standard.T @ standard + len(mean) * np.eye(len(mean))) / (len(sample) + len(mean))
            normal = normal._replace(precision=np.linalg.inv(covariance))
        return normal

    def fill(self, values: np.ndarray) -> np.ndarray:
        """Each NaN replaced by its mean given the rest of its row."""
        filled = values.copy()
        for rows, cols, covariance in self._conditionals(values):
            pull = np.take_along_axis(np.nan_to_num((values[rows] - self.mean) / self.scale) @ self.precision, cols, 1)
            filled[rows[:, None], cols] = self.mean[cols] - self.scale[cols] * np.einsum("rij,rj->ri", covariance, pull)
        return filled

    def deviations(self, values: np.ndarray) -> Iterator[np.ndarray]:
        """DRAWS evenly spread departures of the missing values from `fill`. A row's own depend on no other row."""
        factors = [(rows, cols, _square_roots(covariance)) for rows, cols, covariance in self._conditionals(values)]
        for draw in self.draws:
            deviation = np.zeros(values.shape)
            for rows, cols, factor in factors:
                deviation[rows[:, None], cols] = self.scale[cols] * np.einsum("rij,rj->ri", factor, draw[cols])
            yield deviation

    def _conditionals(self, values: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Batches of rows that lack equally many values: the rows, those columns, and their conditional covariance."""
        missing = np.isnan(values)
        counts = missing.sum(axis=1)
        for count in np.unique(counts[counts > 0]):
            alike = np.flatnonzero(counts == count)
            for rows in np.array_split(alike, min(len(alike) * count**2 // _BATCH_CELLS + 1, len(alike))):
                cols = np.nonzero(missing[rows])[1].reshape(-1, count)
                yield rows, cols, np.linalg.inv(self.precision[cols[:, :, None], cols[:, None, :]])


class Filler(NamedTuple):
    """Fills a group's mean from its other means, and a row's departure from that mean from its other departures.

    `groups` number the rows' groups from 0 without gaps; None makes each row a group.
    """

    between: Normal
    within: Normal

    @classmethod
    def fit(cls, values: np.ndarray, groups: np.ndarray | None) -> "Filler":
        means = group_means(values, groups)
        departures = values - (means if groups is None else means[groups])
        return cls(Normal.fit(means), Normal.fit(departures))

    def fill(self, values: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
        if not np.isnan(values).any():
            return values
        if groups is None:
            return self.between.fill(values)
        means = group_means(values, groups)
        guesses = self.between.fill(means)[groups] + self.within.fill(values - means[groups])
        return np.where(np.isnan(values), guesses, values)


def _square_roots(covariances: np.ndarray) -> np.ndarray:
    """Symmetric ones, since a Cholesky factor would depend on the columns' order."""
    sizes, axes = np.linalg.eigh(covariances)
    return axes * np.sqrt(sizes)[:, None] @ axes.mT


def group_means(values: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    """(groups, columns) means of the values that are there, NaN where there is none."""
    if groups is None:
        return values
    members = sparse.csc_array((np.ones(len(groups)), groups, np.arange(len(groups) + 1)))
    known = ~np.isnan(values)
    with np.errstate(invalid="ignore"):
        return (members @ np.where(known, values, 0)) / (members @ known.astype(float))
