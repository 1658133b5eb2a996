"""Closed-form estimates of W and B that exist for any data: the start of the default model and of planning."""

from typing import NamedTuple

import numpy as np

from vicinal.equicorrelation.canonical import Basis
from vicinal.equicorrelation.statistics import BlockStatistics, scatter_by

ASSUMED_CORRELATION = 0.5  # between two rows of a block, when no class has two blocks to measure it by
ROUNDING = 1e-12  # a feature is constant if its spread is below this share of its size
FLOOR = 1e-6  # the least variance of a standardised feature


def standardised(statistics: BlockStatistics) -> tuple[BlockStatistics, np.ndarray, np.ndarray]:
    """The statistics of (x - centre) * factor, then that centre and factor. A constant feature's factor is zero."""
    centre = np.average(statistics.means, axis=0, weights=statistics.sizes)
    squares = statistics.sizes @ (statistics.means - centre) ** 2 + np.einsum("kjj->j", statistics.scatter)
    spread = np.sqrt(squares / statistics.sizes.sum())
    factor = np.divide(1, spread, out=np.zeros_like(spread), where=spread > ROUNDING * np.abs(centre))
    means, scatter = (statistics.means - centre) * factor, statistics.scatter * factor * factor[:, None]
    return BlockStatistics(statistics.ids, statistics.labels, statistics.sizes, means, scatter), centre, factor


class BetweenScatter(NamedTuple):
    """Each class's weighted scatter of block means, whose expectation is dof * (B + noise * W)."""

    scatter: np.ndarray  # (K, m, m)
    dof: np.ndarray  # (K,) blocks less one
    noise: np.ndarray  # (K,) a typical 1 / n

    @classmethod
    def of(cls, statistics: BlockStatistics, ratio: float) -> "BetweenScatter":
        """Blocks are weighted as is best if B = ratio * W."""
        labels, count = statistics.labels, statistics.n_classes
        weights = 1 / (1 / statistics.sizes + ratio)
        shares = weights * (1 - weights / np.bincount(labels, weights, count)[labels])
        totals = np.maximum(np.bincount(labels, shares, count), np.finfo(float).tiny)
        dof = np.maximum(statistics.block_counts - 1, 0)
        deviations = statistics.means - statistics.class_averages(weights)[labels]
        scatter = scatter_by(labels, np.sqrt(weights * (dof / totals)[labels])[:, None] * deviations, count)
        return cls(scatter, dof, np.bincount(labels, shares / statistics.sizes, count) / totals)

    def pooled(self) -> tuple[np.ndarray, float]:
        """The estimate of B + noise * W that all classes share, and that noise."""
        return self.scatter.sum(axis=0) / self.dof.sum(), float(self.dof @ self.noise / self.dof.sum())


def feature_correlations(statistics: BlockStatistics) -> np.ndarray:
    """(m,) each feature's correlation between two rows of one block, pooled over classes, by analysis of variance.

    It is NaN for a feature that varies within no class, zero if every block is one row, and ASSUMED_CORRELATION if no
    class has two blocks.
    """
    statistics = standardised(statistics)[0]
    if statistics.within_dof == 0:
        return np.zeros(statistics.n_features)
    if statistics.block_counts.max() < 2:
        return np.full(statistics.n_features, ASSUMED_CORRELATION)
    within = np.einsum("kjj->j", statistics.scatter) / statistics.within_dof
    spread, noise = BetweenScatter.of(statistics, 1).pooled()
    between = np.maximum(np.diag(spread) - noise * within, 0)
    return between / np.where(within + between > ROUNDING, within + between, np.nan)


def typical_ratio(statistics: BlockStatistics) -> float:
    """The lam of the features' mean correlation."""
    correlations = feature_correlations(statistics)
    measured = correlations[np.isfinite(correlations)]
    correlation = min(float(measured.mean()), 1 - FLOOR) if len(measured) else 0.0
    return correlation / (1 - correlation)


def steady_basis(statistics: BlockStatistics) -> Basis:
    """The basis of pooled W and B for standardised statistics, each shrunk by a few rows' or blocks' worth."""
    size, ratio = statistics.n_features, typical_ratio(statistics)
    if statistics.within_dof == 0:
        scatter, dof = BetweenScatter.of(statistics, 0).scatter.sum(axis=0), len(statistics.sizes)
    else:
        scatter, dof = statistics.scatter.sum(axis=0), statistics.within_dof
    within = (scatter + np.diag(np.diag(scatter)) / dof + FLOOR * dof * np.eye(size)) / (dof + 1)
    between = ratio * within
    if statistics.within_dof and statistics.block_counts.max() > 1:
        blocks = BetweenScatter.of(statistics, ratio)
        spread, noise = blocks.pooled()
        trust = blocks.dof.sum() / (blocks.dof.sum() + size)
        between = trust * (spread - noise * within) + (1 - trust) * between
    return Basis.of(within, between).non_negative()
