"""Choose the default model's settings on held-out groups.

Each setting is averaged over its candidates, weighted by their held-out likelihood. With few groups that is much
steadier than taking the winner.
"""

import math
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit, softmax

from vicinal.equicorrelation.canonical import Basis
from vicinal.equicorrelation.predictive import mean_terms
from vicinal.equicorrelation.shrinkage import Shrinkage
from vicinal.equicorrelation.splits import Fold

TOWARD_DIAGONAL = [Shrinkage(ridge, 0, total, 0) for ridge in (0.002, 0.04, 0.2, 0.6, 0.95) for total in (0, 0.9)]
TOWARD_WITHIN = [Shrinkage(*pair, 0, 0) for pair in ((0.002, 0.1), (0.002, 0.35), (0.002, 0.8), (0.1, 0.7))]
OWN_SHARES = (0.2, 0.7)
TAILS = np.array([0, 1 / 20, 1 / 4])  # 1 / degrees of freedom
SHARPNESS = np.array([1.4, 1, 0.7, 0.45, 0.28, 0.16, 0.08, 0.03, 0.01])
SPREAD_WEIGHTS = np.array(list(product((0, 0.01, 0.03, 0.1, 0.3, 1), (0, 0.03, 0.15, 0.5))))
TRUST = 0.8  # in the held-out log-likelihood, whose terms share their training data
BUDGET = 1e7  # classes * features ** 3 * the pooled candidates that are also tried with covariances by class


class Setting(NamedTuple):
    """How one rule is built. Scores are sharpness * log t(mean) + spread_weights . evidence of the scatter."""

    shrinkage: Shrinkage
    dof: float
    sharpness: float
    spread_weights: tuple[float, ...] = (0.0, 0.0)


UNTUNED = Setting(Shrinkage(ridge=0.13, toward_within=0, toward_total=0, own=0.2), dof=10, sharpness=0.7)


def log_student(distances: np.ndarray, volumes: np.ndarray, dof: float, size: int) -> np.ndarray:
    """The log-density of a Student t, or with infinite dof a normal, up to a constant."""
    return -(volumes + (distances if math.isinf(dof) else (dof + size) * np.log1p(distances / dof))) / 2


def tune(folds: Sequence[Fold], grouped: bool) -> list[Setting]:
    """The setting for single rows and, if `grouped`, then that for whole groups."""
    if not folds:
        return [UNTUNED] * (1 + grouped)
    trials = [_Trial(folds, whole) for whole in (False, True)[: 1 + grouped]]
    moments = [fold.moments for fold in folds]

    def losses(candidates: list[Shrinkage]) -> np.ndarray:
        """(rules, candidates), with tails and sharpness averaged out."""
        found = np.empty((len(trials), len(candidates)))
        for position, candidate in enumerate(candidates):
            bases = [own.shrunk(candidate) for own in moments]
            found[:, position] = [_soft_minimum(trial.losses(bases)) for trial in trials]
        return found

    pooled = TOWARD_DIAGONAL + TOWARD_WITHIN * grouped
    pooled_losses = losses(pooled)
    classes, size = moments[0].means.shape
    affordable = np.argsort(pooled_losses.sum(axis=0))[: max(int(BUDGET / (classes * size**3)), 1)]
    by_class = [pooled[position]._replace(own=own) for position in affordable for own in OWN_SHARES]
    weights = softmax(-TRUST * np.hstack([pooled_losses, losses(by_class)]), axis=1)
    return [trial.calibrate(_average(pooled + by_class, own)) for trial, own in zip(trials, weights, strict=True)]


class _Trial:
    """The held-out rows, or whole groups, of all folds. Each group counts once."""

    def __init__(self, folds: Sequence[Fold], whole: bool) -> None:
        self.folds, self.whole = folds, whole
        self.cases = [fold.as_groups() if whole else fold.as_rows() for fold in folds]
        self.labels = np.concatenate([cases.labels for cases in self.cases])
        self.weights = np.concatenate([cases.weights for cases in self.cases])
        counts = [fold.moments.blocks for fold in folds]
        self.log_priors = np.log(np.repeat(counts, [len(cases.labels) for cases in self.cases], axis=0)).T

    def losses(self, bases: list[Basis]) -> np.ndarray:
        """(tails, sharpness) summed log losses."""
        return np.array([self._loss(scores, 0) for scores in self._scores(bases)])

    def calibrate(self, shrinkage: Shrinkage) -> Setting:
        """The other settings, for this shrinkage."""
        scores = self._scores([fold.moments.shrunk(shrinkage) for fold in self.folds])
        spread_weights, evidence = SPREAD_WEIGHTS[:1], np.zeros((2, 1, 1))
        if self.whole:
            spread_weights = SPREAD_WEIGHTS
            evidence = np.concatenate([fold.spread_evidence() for fold in self.folds], axis=1).mT
        losses = [[self._loss(own, np.tensordot(pair, evidence, 1)) for pair in spread_weights] for own in scores]
        weights = softmax(-TRUST * np.array(losses))
        tail = float(weights.sum(axis=(1, 2)) @ TAILS)
        sharpness = float(np.exp(weights.sum(axis=(0, 1)) @ np.log(SHARPNESS)))
        dof = 1 / tail if tail > 1e-3 else math.inf
        return Setting(shrinkage, dof, sharpness, tuple((weights.sum(axis=(0, 2)) @ spread_weights).tolist()))

    def _scores(self, bases: list[Basis]) -> list[np.ndarray]:
        """For each tail, (K, cases) log-densities."""
        terms = [
            mean_terms(fold.moments.means, basis, cases.sizes, cases.means)
            for fold, basis, cases in zip(self.folds, bases, self.cases, strict=True)
        ]
        distances, volumes = np.concatenate(terms, axis=1).mT
        size = self.cases[0].means.shape[1]
        return [log_student(distances, volumes, 1 / tail if tail else math.inf, size) for tail in TAILS]

    def _loss(self, scores: np.ndarray, extra: np.ndarray | float) -> np.ndarray:
        """The summed log loss of sharpness * scores + extra, at each sharpness."""
        cases = np.arange(len(self.labels))
        offsets = np.broadcast_to(self.log_priors + extra, scores.shape)
        scores, offsets = (
            (part - part[self.labels, cases]).astype(np.float32, order="C") for part in (scores, offsets)
        )
        margins = SHARPNESS[:, None, None].astype(np.float32) * scores + offsets
        return np.log(np.exp(np.clip(margins, -30, 30)).sum(axis=1)) @ self.weights


def _soft_minimum(losses: np.ndarray) -> float:
    return float(-np.logaddexp.reduce(-TRUST * losses.ravel()) / TRUST)


def _average(candidates: list[Shrinkage], weights: np.ndarray) -> Shrinkage:
    """Ridges matter by their order of magnitude, so they are averaged as log-odds."""
    table = np.array(candidates)
    return Shrinkage(float(expit(weights @ logit(table[:, 0]))), *(weights @ table[:, 1:]).tolist())
