"""Seeded draws from the model, and the expected error by simulation."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from vicinal.car.conditional import conditional
from vicinal.car.error_rates import actual_error
from vicinal.car.estimation import estimate
from vicinal.car.model import Design, Parameters, as_regressors
from vicinal.car.precision import Precision
from vicinal.car.targets import Targets
from vicinal.errors import InputError


class Refit(NamedTuple):
    """A training sample with B = 0, and its estimates. Adding X B to the sample would only add B to them."""

    residuals: np.ndarray  # (n, m)
    parameters: Parameters

    def actual_error(
        self, targets: Targets, parameters: Parameters, priors: np.ndarray, costs: np.ndarray | None = None
    ) -> np.ndarray:
        """(9), (t,), had the sample been drawn with the B of these true parameters."""
        features = targets.design.matrix @ parameters.coefficients + self.residuals
        fitted = self.parameters._replace(coefficients=self.parameters.coefficients + parameters.coefficients)
        laws = conditional(targets, features, fitted), conditional(targets, features, parameters)
        return actual_error(*laws, priors, costs)


class SimulatedError(NamedTuple):
    error: np.ndarray  # (t,) the mean of (9) over training samples
    standard_error: np.ndarray  # (t,) of that mean


def simulate(
    weights: Any, labels: np.ndarray, parameters: Parameters, regressors: np.ndarray | None = None, seed: int = 0
) -> np.ndarray:
    """(N, m) features from (1)-(3), at all the sites of a graph with these labels (N,) and regressors (N, q)."""
    design = Design(weights, np.arange(np.shape(weights)[0]), labels, regressors, drop_aliased=True)
    columns = as_regressors(regressors, design.size)
    by_class = parameters.coefficients.reshape(-1, columns.shape[1], len(parameters.covariance))
    if len(by_class) < design.class_count:
        raise InputError(f"The labels have {design.class_count} classes, but the coefficients have {len(by_class)}.")
    means = np.einsum("nq,nqm->nm", columns, by_class[design.labels])
    return means + next(_residuals(design.precision, parameters, seed))


def refits(
    design: Design, parameters: Parameters, estimator: str, samples: int, seed: int, alpha_known: bool = False
) -> Iterator[Refit]:
    """Draw training samples under the design's likelihood, and fit each one."""
    if samples < 2:
        raise InputError(f"A simulation needs at least 2 samples, not {samples}.")
    for _, residuals in zip(range(samples), _residuals(design.precision, parameters, seed), strict=False):
        fitted = estimate(design, residuals, estimator, parameters.alpha if alpha_known else None)
        yield Refit(residuals, fitted.parameters)


def expected_error(
    targets: Targets,
    parameters: Parameters,
    priors: np.ndarray,
    costs: np.ndarray | None = None,
    *,
    estimator: str = "ml",
    alpha_known: bool = False,
    samples: int = 200,
    seed: int = 0,
) -> SimulatedError:
    """The paper's Definition 1 by Monte Carlo, for any number of classes. At estimates it is a parametric bootstrap."""
    fits = refits(targets.design, parameters, estimator, samples, seed, alpha_known)
    return average(fit.actual_error(targets, parameters, priors, costs) for fit in fits)


def average(errors: Iterable[np.ndarray]) -> SimulatedError:
    """The mean and its standard error, by Welford's updates so that memory does not grow with the samples."""
    mean, squares, count = np.zeros(1), np.zeros(1), 0
    for count, error in enumerate(errors, 1):
        squares = squares + (error - mean) ** 2 * (count - 1) / count
        mean = mean + (error - mean) / count
    return SimulatedError(mean, np.sqrt(squares / (count * (count - 1))))


def _residuals(precision: Precision, parameters: Parameters, seed: int) -> Iterator[np.ndarray]:
    """Endless draws at the labelled sites.

    With D the weighted incidence matrix, D'D = H, so g + sqrt(alpha) D'g2 has covariance Q and Q^-1 of it has Q^-1.
    """
    generator, root = np.random.default_rng(seed), np.linalg.cholesky(parameters.covariance)
    edges, sites = sparse.triu(precision.weights, format="coo"), precision.weights.shape[0]
    strength, numbers = np.sqrt(parameters.alpha * edges.data), np.arange(edges.nnz)
    head, tail = (sparse.csr_array((strength, (end, numbers)), (sites, edges.nnz)) for end in (edges.row, edges.col))
    incidence = head - tail
    while True:
        noise = generator.standard_normal((sites + edges.nnz, len(root)))
        field = precision.whole.solve(parameters.alpha, noise[:sites] + incidence @ noise[sites:])
        yield field[precision.labelled] @ root.T
