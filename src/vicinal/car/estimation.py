"""ML, REML and Bayesian estimates, and the posterior of alpha."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtr, softmax

from vicinal.car.likelihood import Profile
from vicinal.car.model import Design, Parameters
from vicinal.car.search import COARSE_GRID, U_LIMIT, alpha_at, most_likely
from vicinal.errors import InputError

ESTIMATORS = ("ml", "reml", "bayes")
_NODES = 64
_NEGLIGIBLE = 30  # how far below its peak the log posterior is ignored


class Estimate(NamedTuple):
    parameters: Parameters
    log_likelihood: float  # l for ML, and otherwise l_R
    at_limit: bool  # alpha hbar reached 1e6, where the search stops: the rule is sound, but alpha is not estimated


class AlphaPosterior(NamedTuple):
    """Quadrature for the posterior of alpha."""

    alphas: np.ndarray  # (nodes,)
    weights: np.ndarray  # (nodes,), summing to one
    mean_rho: float  # of rho = alpha hbar / (1 + alpha hbar); alpha's own mean can be infinite


class IndependenceTest(NamedTuple):
    statistic: float  # twice the rise in the log likelihood from alpha = 0 to its estimate
    p_value: float


def estimate(design: Design, features: np.ndarray, estimator: str = "ml", alpha: float | None = None) -> Estimate:
    """Estimate alpha, B and Sigma from the training features (n, m), or only B and Sigma if `alpha` is given.

    "ml" is the paper's estimator, with Sigma = R / n. "reml" maximises the restricted likelihood, and "bayes" takes
    the alpha of the posterior mean of rho (see `alpha_posterior`); both have Sigma = R / (n - p).
    An alpha of exactly 0 is common and valid, and is also returned when the likelihood does not depend on alpha.
    """
    check_estimator(estimator, alpha)
    profile, restricted, at_limit = Profile(design, features), estimator != "ml", False
    profile.require_full_rank()
    if alpha is None and estimator == "bayes":
        alpha = alpha_at(design, -np.log1p(-alpha_posterior(design, features).mean_rho))
    elif alpha is None:
        u = most_likely(profile, restricted)
        alpha, at_limit = alpha_at(design, u), u >= U_LIMIT - 0.1
    return Estimate(profile.parameters(float(alpha), restricted), profile.value(alpha, restricted), at_limit)


def independence_test(design: Design, features: np.ndarray, estimator: str = "reml") -> IndependenceTest:
    """The likelihood-ratio test of alpha = 0, a boundary: the null law is 0 or chi-squared(1), half the time each."""
    free, null = (estimate(design, features, estimator, alpha).log_likelihood for alpha in (None, 0.0))
    statistic = max(2 * (free - null), 0.0)
    return IndependenceTest(statistic, float(ndtr(-np.sqrt(statistic))) if statistic else 1.0)


def check_estimator(estimator: str, alpha: float | None) -> None:
    if estimator not in ESTIMATORS:
        raise InputError(f"The estimator must be 'ml', 'reml' or 'bayes', not {estimator!r}.")
    if alpha is not None and not (isinstance(alpha, int | float | np.number) and 0 <= float(alpha) < np.inf):
        raise InputError(f"alpha must be None, to estimate it, or a finite number of at least 0, not {alpha!r}.")


def alpha_posterior(design: Design, features: np.ndarray) -> AlphaPosterior:
    """The posterior of alpha, on Gauss-Legendre nodes in rho.

    The prior is flat on B, det(Sigma)^(-(m+1)/2) on Sigma and uniform on rho, so the posterior density of rho is
    proportional to exp(l_R).
    """
    profile = Profile(design, features)
    profile.require_full_rank()

    def log_density(u: float) -> float:
        return profile.value(alpha_at(design, u), restricted=True)

    grid = np.union1d(COARSE_GRID, most_likely(profile, restricted=True))
    heights = np.array([log_density(u) for u in grid])
    floor = heights.max() - _NEGLIGIBLE
    first, last = np.flatnonzero(heights > floor)[[0, -1]]

    def rho_at_floor(left: int) -> float:
        return -np.expm1(-brentq(lambda u: log_density(u) - floor, grid[left], grid[left + 1], xtol=1e-4))

    low = 0.0 if first == 0 else rho_at_floor(first - 1)
    high = 1.0 if last == len(grid) - 1 else rho_at_floor(last)
    nodes, node_weights = np.polynomial.legendre.leggauss(_NODES)
    rhos = low + (high - low) * (nodes + 1) / 2
    us = -np.log1p(-rhos)
    weights = softmax(np.log(node_weights) + [log_density(u) for u in us])
    return AlphaPosterior(np.array([alpha_at(design, u) for u in us]), weights, float(weights @ rhos))
