"""Probabilities for whole groups, and for groups that were held out of training."""

import numpy as np

from vicinal.equicorrelation.default import ShrunkModel
from vicinal.equicorrelation.exact import ExactModel
from vicinal.gaussian.decision import posterior


def group_shares(labels: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """(K,) each class's share of the groups, which are numbered from 0 without gaps."""
    group_labels = np.empty(groups.max() + 1, np.intp)
    group_labels[groups] = labels
    return np.bincount(group_labels) / len(group_labels)


def group_posterior(
    model: ShrunkModel | ExactModel, X: np.ndarray, groups: np.ndarray, row_priors: np.ndarray, group_priors: np.ndarray
) -> np.ndarray:
    """(G, K) probabilities of new groups, numbered from 0 without gaps. A group of one row is decided as a row."""
    X, alone = np.asarray(X, float), np.bincount(groups) == 1
    probabilities, single = np.empty((len(alone), len(row_priors))), alone[groups]
    if alone.any():
        probabilities[groups[single]] = model.row_posterior(X[single], row_priors)
        X, groups = X[~single], (np.cumsum(~alone) - 1)[groups[~single]]
    if len(X):
        probabilities[~alone] = posterior(model.group_scores(X, groups), group_priors)
    return probabilities


def held_out_probabilities(
    X: np.ndarray, labels: np.ndarray, groups: np.ndarray | None, folds: np.ndarray, priors: np.ndarray | None = None
) -> np.ndarray:
    """(n, K) probabilities of each row from the default model, fitted and tuned without the row's fold.

    Rows of a group share a fold and are decided together. A row whose fold is -1 is never held out, and gets NaN.
    Priors default to the shares of each fold's training data.
    """
    groups = np.arange(len(X)) if groups is None else groups
    probabilities = np.where(folds[:, None] < 0, np.nan, np.zeros(labels.max() + 1))
    for fold in np.unique(folds[folds >= 0]):
        held = folds == fold
        seen, known = np.unique(labels[~held], return_inverse=True)
        trained, unseen = (np.unique(groups[rows], return_inverse=True)[1] for rows in (~held, held))
        shares = (np.bincount(known), group_shares(known, trained)) if priors is None else (priors[seen],) * 2
        model = ShrunkModel.fit(X[~held], known, trained)
        probabilities[np.ix_(held, seen)] = group_posterior(model, X[held], unseen, *shares)[unseen]
    return probabilities
