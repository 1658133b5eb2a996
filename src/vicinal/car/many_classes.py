"""The confusion of a linear rule for several features and more than two classes, by quasi-Monte Carlo at every site."""

from functools import cache

import numpy as np
from scipy.special import ndtri

from vicinal.gaussian.densities import cost_matrix
from vicinal.gaussian.kernel import compiled

_POINTS = 2048


def linear_confusion(centres: np.ndarray, loadings: np.ndarray, costs: np.ndarray | None) -> np.ndarray:
    """(t, K, K) probabilities [true, chosen], each within about 0.005.

    At site i and true class j, the rule's log posteriors are centres[i, j] + g' loadings[i] up to a constant, where
    g is standard normal, centres is (t, K, K) and loadings is (t, m, K).
    """
    # Only contrasts matter, and Sobol points are at their best in few dimensions.
    contrasts = loadings - loadings[:, :, -1:]
    reduced = np.asarray(np.linalg.qr(contrasts, mode="r"))[:, : centres.shape[1] - 1]
    points = _normal_points(reduced.shape[1])
    return _count(np.ascontiguousarray(centres), np.ascontiguousarray(reduced), points, cost_matrix(costs, float))


@cache
def _normal_points(dimensions: int) -> np.ndarray:
    from scipy.stats import qmc  # slow to import, and needed only here

    return ndtri(qmc.Sobol(dimensions, scramble=False).random(_POINTS) + 0.5 / _POINTS).T.copy()


@compiled
def _count(centres: np.ndarray, loadings: np.ndarray, points: np.ndarray, costs: np.ndarray) -> np.ndarray:
    sites, classes, _ = centres.shape
    count = points.shape[1]
    confusion = np.zeros((sites, classes, classes))
    best, chosen, weights = np.empty(count), np.empty(count, np.int64), np.empty((classes, count))
    for site in range(sites):
        noise = loadings[site].T @ points
        for true in range(classes):
            _leaders(centres[site, true], noise, best, chosen)
            if len(costs):
                for label in range(classes):
                    for point in range(count):
                        weights[label, point] = np.exp(centres[site, true, label] + noise[label, point] - best[point])
                _leaders(np.zeros(classes), -costs.T @ weights, best, chosen)
            for label in range(classes):
                times = 0
                for point in range(count):
                    times += chosen[point] == label
                confusion[site, true, label] = times / count
    return confusion


@compiled
def _leaders(offsets: np.ndarray, scores: np.ndarray, best: np.ndarray, chosen: np.ndarray) -> None:
    """Write each column's largest offset + score, and its row."""
    best[:], chosen[:] = -np.inf, 0
    for label in range(len(offsets)):
        offset, row = offsets[label], scores[label]
        for point in range(len(best)):
            value = offset + row[point]
            chosen[point] = label if value > best[point] else chosen[point]
            best[point] = max(value, best[point])
