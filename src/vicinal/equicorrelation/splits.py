"""Folds of whole groups for tuning, on a sample of bounded size.

Groups and rows are picked by their distance from the centre of the data and not by position, so the order of rows and
columns and the names of groups and classes change nothing.
"""

from typing import NamedTuple

import numpy as np

from vicinal.equicorrelation.predictive import Groups
from vicinal.equicorrelation.shrinkage import Moments
from vicinal.equicorrelation.spread import Spread
from vicinal.equicorrelation.statistics import BlockStatistics

FOLDS = 5
MOST_GROUPS = 2_000  # or as many as give each class twice as many groups as features
MOST_ROWS = 20_000  # beyond LEAST_ROWS a group
LEAST_ROWS = 20
SCORED_ROWS = 2_000  # beyond one a group


class Cases(NamedTuple):
    """Held-out things to decide: group means, or rows as groups of one."""

    means: np.ndarray
    sizes: np.ndarray
    labels: np.ndarray
    weights: np.ndarray  # they sum to one over each group


class Fold:
    """What is learnt from the other folds, and this fold's groups."""

    def __init__(
        self, X: np.ndarray, labels: np.ndarray, groups: np.ndarray, held: np.ndarray, scored: np.ndarray
    ) -> None:
        self.training, self.held = (Groups.of(X[rows], _renumbered(groups[rows])) for rows in (~held, held))
        self.statistics = BlockStatistics.from_rows(X[~held], labels[~held], self.training.numbers)
        self.moments = Moments(self.statistics)
        self.rows, self.labels, self.scored = X[held], labels[held], scored[held]

    def as_rows(self) -> Cases:
        numbers = self.held.numbers[self.scored]
        weights = 1 / np.bincount(numbers)[numbers]
        return Cases(self.rows[self.scored], np.ones(len(numbers)), self.labels[self.scored], weights)

    def as_groups(self) -> Cases:
        labels = np.empty(len(self.held.sizes), np.intp)
        labels[self.held.numbers] = self.labels
        return Cases(self.held.means, self.held.sizes, labels, np.ones(len(labels)))

    def spread_evidence(self) -> np.ndarray:
        return Spread.fit(self.moments, self.training, self.statistics.labels).evidence(self.held)


class TuningSample(NamedTuple):
    """Rows of the training data, each with its fold."""

    X: np.ndarray
    labels: np.ndarray
    groups: np.ndarray
    folds: np.ndarray  # -1 if never held out
    scored: np.ndarray  # whether the rule for single rows is judged on it

    def split(self, features: np.ndarray | slice = slice(None)) -> list[Fold]:
        X, count = self.X[:, features], self.folds.max() + 1
        return [Fold(X, self.labels, self.groups, self.folds == fold, self.scored) for fold in range(count)]


def tuning_sample(X: np.ndarray, groups: np.ndarray, statistics: BlockStatistics) -> TuningSample:
    """Up to five folds. The only group of a class is never held out. Groups are numbered from 0 without gaps."""
    counts, labels = statistics.block_counts, statistics.labels
    centre, spread = statistics.means.mean(axis=0), X.std(axis=0)

    def remoteness(rows: np.ndarray) -> np.ndarray:
        scaled = (rows - centre) / np.where(spread > 0, spread, 1)
        return np.einsum("ij,ij->i", scaled, scaled)

    quota = max(MOST_GROUPS // len(counts), 2 * X.shape[1])
    turns = _even_sample(labels, remoteness(statistics.means), quota)
    rows = np.flatnonzero(turns[groups] >= 0)
    chosen = int(np.count_nonzero(turns >= 0))
    rows = rows[_even_sample(groups[rows], remoteness(X[rows]), max(MOST_ROWS // chosen, LEAST_ROWS)) >= 0]
    X, groups = X[rows], groups[rows]
    scored = _even_sample(groups, remoteness(X), max(SCORED_ROWS // chosen, 1)) >= 0
    folds = np.where(counts[labels] > 1, turns % FOLDS, -1)[groups]
    return TuningSample(X, labels[groups], groups, folds, scored)


def _even_sample(keys: np.ndarray, scores: np.ndarray, quota: int) -> np.ndarray:
    """Each item's turn among the at most `quota` picked for its key, evenly along the scores; -1 if not picked."""
    order = np.argsort(scores)
    order = order[np.argsort(keys[order].astype(np.min_scalar_type(keys.max())), kind="stable")]
    counts = np.bincount(keys)
    picks = np.minimum(counts, quota)
    key = np.repeat(np.arange(len(counts)), picks)
    turn = np.arange(len(key)) - (np.cumsum(picks) - picks)[key]
    turns = np.full(len(keys), -1)
    turns[order[(np.cumsum(counts) - counts)[key] + (2 * turn + 1) * counts[key] // (2 * picks[key])]] = turn
    return turns


def _renumbered(groups: np.ndarray) -> np.ndarray:
    return np.unique(groups, return_inverse=True)[1]
