"""The likelihood of the training features Z (n, m), and its profile in alpha."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from vicinal.car.model import Design, Parameters, as_columns
from vicinal.errors import InputError


def log_likelihood(design: Design, features: np.ndarray, parameters: Parameters) -> float:
    """The log density of the training features: the paper's (2), with the design's S for V(alpha)^-1."""
    alpha, coefficients, covariance = parameters
    residuals = as_columns("features", features, design.size) - design.matrix @ coefficients
    n, m = residuals.shape
    distance = np.trace(np.linalg.solve(covariance, design.precision.gram(residuals)(alpha)))
    volume = n * np.linalg.slogdet(2 * np.pi * covariance)[1] - m * design.precision.log_determinant(alpha)
    return -float(volume + distance) / 2


class Regression(NamedTuple):
    """Generalised least squares at one alpha."""

    coefficients: np.ndarray  # Bhat = (X' S X)^-1 X' S Z
    scatter: np.ndarray  # R = (Z - X Bhat)' S (Z - X Bhat)
    log_information: float  # logdet X' S X


class Profile:
    """The likelihood as a function of alpha, with B and Sigma at their best for each alpha."""

    def __init__(self, design: Design, features: np.ndarray) -> None:
        self.design = design
        features = as_columns("features", features, design.size)
        self.feature_count = features.shape[1]
        basis = design.orthonormal[0]
        # Starting from ordinary residuals keeps large means from cancelling in R.
        self._ordinary = basis.T @ features
        self._residuals = features - basis @ self._ordinary
        self._rounding = 1e-13 * np.linalg.norm(features, axis=0)
        self._gram = design.precision.gram(np.hstack([basis, self._residuals]))

    @cached_property
    def principal_residuals(self) -> np.ndarray:
        """(n, rank): the principal components of the standardised ordinary residuals, largest first."""
        lengths = np.linalg.norm(self._residuals, axis=0)
        varied = lengths > self._rounding
        unit = self._residuals[:, varied] / lengths[varied]
        variances, axes = np.linalg.eigh(unit.T @ unit)
        return unit @ axes[:, variances > 1e-12][:, ::-1]

    def require_full_rank(self) -> None:
        """Refuse a sample whose Sigma would be singular."""
        n, p, m = self.design.size, self.design.rank, self.feature_count
        if n < p + m + 1:
            raise InputError(f"{m} features and {p} coefficients need {p + m + 1} training sites, but there are {n}.")
        if self.principal_residuals.shape[1] < m:
            raise InputError("Sigma is singular: within the classes a feature is constant or a combination of others.")

    def regression(self, alpha: float) -> Regression:
        _, transform, log_scale = self.design.orthonormal
        gram, p = self._gram(alpha), self.design.rank
        change = np.linalg.solve(gram[:p, :p], gram[:p, p:])
        scatter = gram[p:, p:] - gram[p:, :p] @ change
        log_information = np.linalg.slogdet(gram[:p, :p])[1] + log_scale
        return Regression(transform @ (self._ordinary + change), (scatter + scatter.T) / 2, log_information)

    def divisor(self, restricted: bool) -> int:
        """Sigmahat is R over this: n for ML and n - p for REML."""
        return self.design.size - restricted * self.design.rank

    def parameters(self, alpha: float, restricted: bool) -> Parameters:
        fit = self.regression(alpha)
        return Parameters(alpha, fit.coefficients, fit.scatter / self.divisor(restricted))

    def value(self, alpha: float, restricted: bool, log_determinant: float | None = None) -> float:
        """l(alpha), or the restricted l_R(alpha). A `log_determinant` stands in for logdet S.

        l   = (m/2) logdet S - (n/2) [logdet(R/n) + m + m log 2 pi]
        l_R = (m/2) (logdet S - logdet X'SX) - ((n-p)/2) [logdet(R/(n-p)) + m + m log 2 pi]
        """
        if log_determinant is None:
            log_determinant = self.design.precision.log_determinant(alpha)
        fit, m, divisor = self.regression(alpha), self.feature_count, self.divisor(restricted)
        spread = np.linalg.slogdet(fit.scatter)[1] + m * (1 + np.log(2 * np.pi / divisor))
        return float(m * (log_determinant - restricted * fit.log_information) - divisor * spread) / 2
