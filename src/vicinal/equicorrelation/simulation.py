"""Seeded draws from the equicorrelated model. B may be negative, as long as the covariance is valid."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from vicinal.equicorrelation.algebra import JointCovariance, check_covariance
from vicinal.equicorrelation.canonical import Basis
from vicinal.equicorrelation.statistics import block_means
from vicinal.errors import InputError

Seed = int | np.random.Generator


class Sample(NamedTuple):
    X: np.ndarray  # (n, m)
    labels: np.ndarray  # (n,) class positions
    groups: np.ndarray  # (n,) block numbers, ascending from 0


def simulate(
    means: np.ndarray, within: np.ndarray, between: np.ndarray, sizes: Sequence[Sequence[int]], seed: Seed = 0
) -> Sample:
    """Independent blocks, of `sizes[k]` rows in class k. Means are (K, m); W and B are (m, m) or (K, m, m).

    >>> simulate(np.zeros((2, 1)), np.eye(1), np.eye(1), [[2, 1], [3]]).groups
    array([0, 0, 1, 2, 2, 2])
    """
    rng, means = np.random.default_rng(seed), np.asarray(means, float)
    if len(sizes) != len(means) or not all(len(own) and min(own) >= 1 for own in sizes):
        raise InputError(f"Give each of the {len(means)} classes a list of block sizes, each at least 1.")
    shape, rows = (*means.shape, means.shape[1]), []
    laws = zip(means, np.broadcast_to(within, shape), np.broadcast_to(between, shape), strict=True)
    for (mean, own, shared), counts in zip(laws, map(np.asarray, sizes), strict=True):
        check_covariance(own, shared, counts.max())
        basis, blocks = Basis.of(own, shared), np.repeat(np.arange(len(counts)), counts)
        noise = rng.standard_normal((len(blocks), len(mean)))
        # Stretching each block's mean from variance 1/n to lam + 1/n leaves its deviations as they are.
        stretch = (np.sqrt(1 + counts[:, None] * basis.ratios) - 1) * block_means(noise, blocks)[1]
        rows.append(mean + (noise + stretch[blocks]) @ basis.loadings.T)
    every_size = np.concatenate(sizes)
    labels = np.repeat(np.arange(len(means)), [len(own) for own in rows])
    return Sample(np.concatenate(rows), labels, np.repeat(np.arange(len(every_size)), every_size))


def simulate_joint(means: np.ndarray, covariance: JointCovariance, replicates: int, seed: Seed = 0) -> list[np.ndarray]:
    """Each population's (replicates, n_k, m) blocks, where the blocks of one replicate are correlated."""
    rng, (count, features) = np.random.default_rng(seed), np.shape(means)
    shifts = rng.standard_normal((replicates, count * features)) @ np.linalg.cholesky(covariance.of_means()).T
    centres = shifts.reshape(replicates, count, features) + means
    populations = []
    for label, (size, within) in enumerate(zip(covariance.sizes, covariance.within, strict=True)):
        noise = rng.standard_normal((replicates, size, features)) @ np.linalg.cholesky(within).T
        populations.append(centres[:, label, None] + noise - noise.mean(axis=1, keepdims=True))
    return populations
