"""Held-out error against the distance from the nearest training site."""

from typing import NamedTuple

import numpy as np

from vicinal.assessment.interval import error_interval

MOST_BANDS = 8
SITES_PER_BAND = 20


class DistanceBand(NamedTuple):
    """Held-out sites that lay about equally far from the training sites."""

    distance: float  # their median
    sites: int
    error: float
    interval: tuple[float, float]


def error_by_distance(distances: np.ndarray, wrong: np.ndarray) -> list[DistanceBand]:
    """Cut held-out predictions into bands of about equal count; those at no finite distance are left out."""
    reachable = np.isfinite(distances)
    distances, wrong = distances[reachable], wrong[reachable].astype(float)
    if len(distances) == 0:
        return []
    count = np.clip(len(distances) // SITES_PER_BAND, 1, MOST_BANDS)
    # Rounding keeps a regular grid's equal distances together.
    rounded = distances.astype(np.float32)
    bands = np.searchsorted(np.quantile(rounded, np.arange(1, count) / count, method="lower"), rounded)
    return [_band(distances[bands == band], wrong[bands == band]) for band in np.unique(bands)]


def _band(distances: np.ndarray, wrong: np.ndarray) -> DistanceBand:
    interval = error_interval(wrong, np.ones(len(wrong)))
    return DistanceBand(float(np.median(distances)), len(wrong), float(wrong.mean()), interval)
