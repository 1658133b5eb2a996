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
    log_weights, losses = log_priors(priors) - b**2 / 2, 1 - np.eye(class_count) if costs is None else costs
    found = [ends]
    for first, second in combinations(range(class_count), 2):
        gap = losses[:, first] - losses[:, second]
        terms = np.flatnonzero(gap)
        found.append(_roots(np.tile(gap[terms], (len(b), 1)), log_weights[:, terms], b[:, terms], ends))
    cuts = np.sort(np.hstack(found), axis=1)
    middles = np.hstack([ends[:, :1], (cuts[:, 1:] + cuts[:, :-1]) / 2, ends[:, 1:]])
    log_density = -((middles[:, :, None] - b[:, None, :]) ** 2) / 2
    decisions = decide(posterior(log_density, np.asarray(priors)[..., None, :]), costs)
    return Intervals(centre + deviation[:, None] * cuts, decisions)


def _roots(factors: np.ndarray, log_weights: np.ndarray, slopes: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """(sites, terms - 1) rising points that include each root of sum_j factor_j exp(log_weight_j + slope_j y).

    Dividing by the first exponential and differentiating removes a term. The roots of that shorter sum cut the
    range into pieces with at most one root each; a piece with none yields one of its ends.
    """
    if factors.shape[1] < 2:
        return ends[:, :0]
    turns = _roots((factors * (slopes - slopes[:, :1]))[:, 1:], log_weights[:, 1:], slopes[:, 1:], ends)
    low, high = np.hstack([ends[:, :1], turns]), np.hstack([turns, ends[:, 1:]])

    def sign(y: np.ndarray) -> np.ndarray:
        exponents = log_weights.T[:, :, None] + slopes.T[:, :, None] * y
        largest = np.maximum(exponents.max(axis=0), np.finfo(float).min)
        return np.sign((factors.T[:, :, None] * np.exp(exponents - largest)).sum(axis=0))

    at_low = sign(low)
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        further = sign(middle) == at_low
        low, high = np.where(further, middle, low), np.where(further, high, middle)
    return high
