"""Exact error rates for one feature and any number of classes that share a variance, at many sites at once."""

from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from vicinal.gaussian.decision import decide, log_priors, posterior

_REACH = 40  # standard deviations beyond the outermost means; no probability lies further out
_BISECTIONS = 52


class Intervals(NamedTuple):
    """A rule at each site: decisions[i, k] holds between cuts[i, k - 1] and cuts[i, k]. Some cuts change nothing."""

    cuts: np.ndarray  # (sites, c), rising
    decisions: np.ndarray  # (sites, c + 1)

    def merged(self, site: int) -> tuple[np.ndarray, np.ndarray]:
        """One site's real cuts and its decisions from left to right. A class may get no interval, or several."""
        ends = np.append(self.cuts[site], np.inf)
        wide = np.diff(ends, prepend=-np.inf) > 1e-12 * np.ptp(self.cuts[site])
        ends, decisions = ends[wide], self.decisions[site, wide]
        changes = np.diff(decisions) != 0
        return ends[:-1][changes], decisions[np.append(True, changes)]

    def confusion(self, means: np.ndarray, deviation: np.ndarray) -> np.ndarray:
        """(sites, K, K) probabilities [true, chosen], given the true means (sites, K) and deviations (sites,)."""
        below = ndtr((self.cuts[:, None, :] - means[:, :, None]) / deviation[:, None, None])
        chosen = self.decisions[:, :, None] == np.arange(means.shape[1])
        return np.diff(below, prepend=0, append=1) @ chosen


def bayes_intervals(
    means: np.ndarray, deviation: np.ndarray, priors: np.ndarray, costs: np.ndarray | None = None
) -> Intervals:
    """The rule of least expected cost for means (sites, K), deviations (sites,) and priors (K,) or (sites, K).

    With y and the means b in standard units, classes l and l2 tie at the roots of
    sum_j prior_j (cost(j, l) - cost(j, l2)) exp(b_j y - b_j^2 / 2).
    """
    centre, class_count = means.mean(axis=1, keepdims=True), means.shape[1]
    b = (means - centre) / deviation[:, None]
    ends = np.column_stack([b.min(axis=1) - _REACH, b.max(axis=1) + _REACH])
    log_weights = log_priors(priors) - b**2 / 2
    if costs is None:
        found = [_takeovers(log_weights, b).clip(ends[:, :1], ends[:, 1:])]
    else:
        gaps = [costs[:, first] - costs[:, second] for first, second in combinations(range(class_count), 2)]
        found = [
            _roots(np.tile(gap, (len(b), 1))[:, gap != 0], log_weights[:, gap != 0], b[:, gap != 0], ends)
            for gap in gaps
        ]
    cuts = np.sort(np.hstack([ends, *found]), axis=1)
    middles = np.hstack([ends[:, :1], (cuts[:, 1:] + cuts[:, :-1]) / 2, ends[:, 1:]])
    log_density = -((middles[:, :, None] - b[:, None, :]) ** 2) / 2
    decisions = decide(posterior(log_density, np.asarray(priors)[..., None, :]), costs)
    return Intervals(centre + deviation[:, None] * cuts, decisions)


def _takeovers(log_weights: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    """(sites, K): where each line log_weight + slope y has overtaken all the lines that are less steep."""
    steeper = slopes[:, :, None] - slopes[:, None, :]
    with np.errstate(divide="ignore", invalid="ignore"):  # equal slopes and priors of zero
        crossings = (log_weights[:, None, :] - log_weights[:, :, None]) / steeper
    return np.fmax.reduce(crossings, axis=2, where=steeper > 0, initial=-np.inf)


def _roots(factors: np.ndarray, log_weights: np.ndarray, slopes: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Each site's roots of sum_j factor_j exp(log_weight_j + slope_j y), rising, and padded with its upper end.

    Dividing by the first exponential and differentiating removes a term. The roots of that shorter sum cut the
    range into pieces with at most one root each.
    """
    if factors.shape[1] < 2:
        return ends[:, :0]
    turns = _roots((factors * (slopes - slopes[:, :1]))[:, 1:], log_weights[:, 1:], slopes[:, 1:], ends)
    edges = np.hstack([ends[:, :1], turns, ends[:, 1:]])
    signs = _sign(factors.T[:, :, None], log_weights.T[:, :, None], slopes.T[:, :, None], edges)
    site, piece = np.nonzero(signs[:, 1:] != signs[:, :-1])
    low, high, at_low = edges[site, piece], edges[site, piece + 1], signs[site, piece]
    terms = [np.ascontiguousarray(values[site].T) for values in (factors, log_weights, slopes)]
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        further = _sign(terms[0], terms[1], terms[2], middle) == at_low
        low, high = np.where(further, middle, low), np.where(further, high, middle)
    roots = np.tile(ends[:, 1:], turns.shape[1] + 1)
    roots[site, piece] = high
    return np.sort(roots, axis=1)[:, : np.bincount(site).max(initial=0)]


def _sign(factors: np.ndarray, log_weights: np.ndarray, slopes: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The sign of that sum, whose terms run along the first axis."""
    exponents = np.where(factors == 0, -np.inf, log_weights + slopes * y)
    largest = np.maximum(exponents.max(axis=0), np.finfo(float).min)
    return np.sign((factors * np.exp(exponents - largest)).sum(axis=0))
