"""Confusion matrices: rows are the reference, columns the map."""

import numpy as np


def confusion_matrix(
    reference: np.ndarray, mapped: np.ndarray, class_count: int, weights: np.ndarray | None = None
) -> np.ndarray:
    """How many rows, or how much weight, each pair of class positions has."""
    cells = reference.astype(np.intp) * class_count + mapped
    return np.bincount(cells, weights, minlength=class_count**2).reshape(class_count, class_count)


def ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """part / whole, and NaN where there is no whole."""
    return part / np.where(whole > 0, whole, np.nan)


def users_accuracy(confusion: np.ndarray) -> np.ndarray:
    """Of what was mapped as each class, the share that is that class (precision)."""
    return ratio(confusion.diagonal(), confusion.sum(axis=0))


def producers_accuracy(confusion: np.ndarray) -> np.ndarray:
    """Of each class in the reference, the share that was mapped as it (recall)."""
    return ratio(confusion.diagonal(), confusion.sum(axis=1))
