"""The sites to classify. Each kind knows the weights c and the variance factor v of (4) and (5).

Given the training residuals e, a target's own residual has mean c'e and covariance v Sigma.
"""

from typing import Any

import numpy as np
from scipy import sparse

from vicinal.car.graph import as_weights
from vicinal.car.model import Design, as_regressors, as_sites
from vicinal.errors import InputError


class Unlabelled:
    """Sites of the design's graph that are not training sites, with their regressors (t, q)."""

    def __init__(self, design: Design, sites: np.ndarray, regressors: np.ndarray | None = None) -> None:
        self.design, self.sites = design, as_sites(sites, design.weights.shape[0])
        if (trained := self.sites[np.isin(self.sites, design.sites)]).size:
            raise InputError(f"Site {trained[0]} is a training site; LeftOut predicts those.")
        self.regressors = _matching(design, regressors, len(self.sites))
        self._rows = np.searchsorted(design.marginal.unlabelled, self.sites)

    def links(self) -> sparse.csr_array:
        """Each target's weights to the sites of the graph, (t, N)."""
        return self.design.weights[self.sites]

    def weigh(self, alpha: float, values: np.ndarray) -> np.ndarray:
        """c' values (t, k), for `values` (n, k) at the training sites."""
        return self.design.marginal.extend(alpha, values)[self._rows]

    def weigh_slope(self, alpha: float, values: np.ndarray) -> np.ndarray:
        """(dc/d alpha)' values."""
        return self.design.marginal.extend_slope(alpha, values)[self._rows]

    def variance(self, alpha: float) -> np.ndarray:
        """v (t,): the diagonal of Q_UU^-1."""
        return self.design.marginal.rest.inverse_diagonal(alpha)[self._rows]


class Attached:
    """New sites, each joined by itself to training sites, as in the paper: c = alpha w / k and v = 1 / k.

    `attachments` (t, N) has a row of weights w for each target, and k = 1 + alpha sum(w).
    """

    def __init__(self, design: Design, attachments: Any, regressors: np.ndarray | None = None) -> None:
        self.design, self._links = design, as_weights(attachments)
        if self._links.shape[1] != design.weights.shape[0]:
            raise InputError(
                f"The attachments need a column for each of the graph's {design.weights.shape[0]:,} sites, "
                f"not {self._links.shape[1]:,}."
            )
        self._weights = self._links[:, design.sites]
        if self._weights.nnz < self._links.nnz:
            site = np.setdiff1d(self._links.indices, design.sites)[0]
            raise InputError(f"Targets can be attached only to training sites, and site {site} is not one.")
        self.regressors = _matching(design, regressors, self._links.shape[0])

    def links(self) -> sparse.csr_array:
        return self._links

    def weigh(self, alpha: float, values: np.ndarray) -> np.ndarray:
        return alpha * self.variance(alpha)[:, None] * (self._weights @ values)

    def weigh_slope(self, alpha: float, values: np.ndarray) -> np.ndarray:
        return self.variance(alpha)[:, None] ** 2 * (self._weights @ values)

    def variance(self, alpha: float) -> np.ndarray:
        return 1 / (1 + alpha * self._weights.sum(axis=1))


class LeftOut:
    """Training sites, each predicted from the others: c_k = -S_ik / S_ii and v = 1 / S_ii, with the marginal S.

    `rows` are positions among the training sites, all by default, and `regressors` default to the design's.
    """

    def __init__(self, design: Design, rows: np.ndarray | None = None, regressors: np.ndarray | None = None) -> None:
        self.design, self.rows = design, np.arange(design.size) if rows is None else as_sites(rows, design.size)
        self.labels = design.labels[self.rows]
        given = design.regressors[self.rows] if regressors is None else regressors
        self.regressors = _matching(design, given, len(self.rows))

    def links(self) -> sparse.csr_array:
        return self.design.weights[self.design.sites[self.rows]]

    def weigh(self, alpha: float, values: np.ndarray) -> np.ndarray:
        surprise = self.design.marginal.multiply(alpha, values)[self.rows]
        return values[self.rows] - self.variance(alpha)[:, None] * surprise

    def variance(self, alpha: float) -> np.ndarray:
        return 1 / self.design.marginal.diagonal(alpha)[self.rows]


NewTargets = Unlabelled | Attached
Targets = NewTargets | LeftOut


def _matching(design: Design, regressors: np.ndarray | None, count: int) -> np.ndarray:
    columns, wanted = as_regressors(regressors, count), design.regressors.shape[1]
    if columns.shape[1] != wanted:
        raise InputError(f"The training sites have {wanted} regressors, but the targets have {columns.shape[1]}.")
    return columns
