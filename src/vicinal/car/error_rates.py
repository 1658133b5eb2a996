"""The Bayes error (7) and the actual error (9), for every target at once.

Priors are (K,), or (t, K) when they differ by site. With costs [true, chosen] each figure is a risk.
"""

import numpy as np

from vicinal.car.conditional import Conditional
from vicinal.car.many_classes import linear_confusion
from vicinal.errors import InputError
from vicinal.gaussian.decision import log_priors
from vicinal.gaussian.error_rates import bayes_threshold, linear_errors
from vicinal.gaussian.intervals import bayes_intervals
from vicinal.threads import threaded_map

_ENTRIES_PER_TASK = 500_000


def separation(given: Conditional) -> np.ndarray:
    """Delta_0 (t,): the Mahalanobis distance between two classes' conditional distributions."""
    if len(given.coefficients) != 2:
        raise InputError(f"This figure is for two classes, and there are {len(given.coefficients)}.")
    whitened = np.linalg.solve(np.linalg.cholesky(given.covariance), (given.mean(0) - given.mean(1)).T)
    return np.sqrt((whitened**2).sum(axis=0) / given.variance)


def bayes_error(truth: Conditional, priors: np.ndarray, costs: np.ndarray | None = None) -> np.ndarray:
    """(7), (t,): the error of the rule that knows the parameters.

    For two classes, pi_1 Phi(-Delta/2 - gamma/Delta) + pi_2 Phi(-Delta/2 + gamma/Delta) with gamma = log(pi_1/pi_2).
    """
    return actual_error(truth, truth, priors, costs)


def actual_error(
    fitted: Conditional, truth: Conditional, priors: np.ndarray, costs: np.ndarray | None = None
) -> np.ndarray:
    """(9), (t,): the error under `truth` of the plug-in rule (8) built from `fitted`. Both come from `conditional`.

    For two classes, pi_1 Phi(-M_1/s) + pi_2 Phi(M_2/s), where M_j and s are the mean and deviation of the fitted
    discriminant under the true class j. It is exact for two classes or one feature, and otherwise within about 0.003.
    """
    fitted_means, true_means = fitted.means, truth.means
    count, classes, features = true_means.shape
    site_priors = as_site_priors(priors, count, classes)
    costs = None if costs is None else np.asarray(costs, float)
    losses = 1 - np.eye(classes) if costs is None else costs

    def risk(part: slice) -> np.ndarray:
        own = site_priors[part]
        if classes > 2 and features == 1:
            deviations = [np.sqrt(law.variance[part] * law.covariance[0, 0]) for law in (fitted, truth)]
            rule = bayes_intervals(fitted_means[part, :, 0], deviations[0], own, costs)
            confusion = rule.confusion(true_means[part, :, 0], deviations[1])
        else:
            origin = fitted_means[part].mean(axis=1, keepdims=True)
            means = fitted_means[part] - origin
            slopes = means @ np.linalg.inv(fitted.covariance) / fitted.variance[part, None, None]
            # Class l's fitted log-density under true class j is centres[j, l] + g' loadings[:, l] + a shared term.
            centres = (true_means[part] - origin) @ slopes.mT - (means * slopes).sum(axis=2)[:, None] / 2
            loadings = (slopes @ np.linalg.cholesky(truth.covariance)).mT * np.sqrt(truth.variance[part, None, None])
            confusion = _linear_confusion(centres, loadings, own, costs)
        return (own * (confusion * losses).sum(axis=2)).sum(axis=1)

    step = max(_ENTRIES_PER_TASK // (classes**2 * max(classes, features)), 1)
    parts = [slice(start, start + step) for start in range(0, count, step)]
    return np.concatenate([np.empty(0), *(threaded_map if len(parts) > 1 else map)(risk, parts)])


def as_site_priors(priors: np.ndarray, count: int, classes: int) -> np.ndarray:
    """(count, K) priors that sum to one at each site, from (K,) or (count, K)."""
    priors = np.asarray(priors, float)
    if priors.shape not in ((classes,), (count, classes)):
        raise InputError(f"The priors need shape {(classes,)}, or {(count, classes)} by site, not {priors.shape}.")
    if not np.isfinite(priors).all() or (priors < 0).any() or not priors.any(axis=-1).all():
        raise InputError("The priors must be finite, not negative, and not all zero at any site.")
    return np.broadcast_to(priors / priors.sum(axis=-1, keepdims=True), (count, classes))


def _linear_confusion(
    centres: np.ndarray, loadings: np.ndarray, priors: np.ndarray, costs: np.ndarray | None
) -> np.ndarray:
    if priors.shape[1] > 2:
        return linear_confusion(centres + log_priors(priors)[:, None], loadings, costs)
    margins = centres[:, :, 0] - centres[:, :, 1] - bayes_threshold(priors, costs)[:, None]
    spread = np.linalg.norm(loadings[:, :, 0] - loadings[:, :, 1], axis=1)
    errors = linear_errors(margins, spread[:, None])[:, :, None]
    return np.where(np.eye(2, dtype=bool), 1 - errors, errors)
