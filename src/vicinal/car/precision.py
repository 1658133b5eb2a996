"""The precision S of the labelled sites L, once the other sites U are integrated out.

S = Q_LL + Q_LU C, where C = -Q_UU^-1 Q_UL predicts U from L. No method forms S or C: each applies one to the
columns of `values` (n, k), whose rows follow the labelled sites.
"""

from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np
from scipy import sparse

from vicinal.car.fields import GridField, SparseField, whole_field
from vicinal.car.graph import laplacian

_EXACT_TRACE_BUDGET = 2_000_000  # labelled sites times all sites
_HUB_DEGREE = 64  # past this many unlabelled neighbours, one solve is cheaper than storing all their pairs
_BLOCK = 32


class Precision:
    """S(alpha) for the `labelled` sites of a graph. With every site labelled it is I + alpha H, the paper's (3)."""

    def __init__(self, weights: sparse.csr_array, labelled: np.ndarray) -> None:
        self.weights, self.labelled, self.size = weights, labelled, len(labelled)
        self.unlabelled = np.flatnonzero(np.bincount(labelled, minlength=weights.shape[0]) == 0)
        H = laplacian(weights)
        H_U = H[self.unlabelled]
        self.H_LL, self.H_UL, self.H_UU = H[labelled][:, labelled], H_U[:, labelled], H_U[:, self.unlabelled]
        self.rest = SparseField(self.H_UU)
        self._diagonals: dict[float, np.ndarray] = {}

    @cached_property
    def whole(self) -> SparseField | GridField:
        return whole_field(self.weights)

    def log_determinant(self, alpha: float) -> float:
        """logdet S = logdet Q - logdet Q_UU."""
        return self.whole.log_determinant(alpha) - self.rest.log_determinant(alpha)

    def extend(self, alpha: float, values: np.ndarray) -> np.ndarray:
        """C values: the conditional mean at each unlabelled site."""
        return -alpha * self.rest.solve(alpha, self.H_UL @ values)

    def extend_slope(self, alpha: float, values: np.ndarray) -> np.ndarray:
        """(dC/d alpha) values = -Q_UU^-1 (H_UL + H_UU C) values, which is -Q_UU^-2 H_UL values."""
        return -self.rest.solve(alpha, self.rest.solve(alpha, self.H_UL @ values))

    def multiply(self, alpha: float, values: np.ndarray) -> np.ndarray:
        """S values."""
        return values + alpha * (self.H_LL @ values + self.H_UL.T @ self.extend(alpha, values))

    def solve(self, alpha: float, values: np.ndarray) -> np.ndarray:
        """S^-1 values, since S^-1 is the labelled block of Q^-1."""
        padded = np.zeros((self.weights.shape[0], values.shape[1]))
        padded[self.labelled] = values
        return self.whole.solve(alpha, padded)[self.labelled]

    def slope(self, alpha: float, values: np.ndarray) -> np.ndarray:
        """(dS/d alpha) values = E' H E values, where E stacks I on C."""
        through_rest = self.extend(alpha, values) + alpha * self.extend_slope(alpha, values)
        return self.H_LL @ values + self.H_UL.T @ through_rest

    def gram(self, values: np.ndarray) -> Callable[[float], np.ndarray]:
        """The function alpha -> values' S values, with all that does not depend on alpha done once."""
        plain, rough, across = values.T @ values, values.T @ (self.H_LL @ values), self.H_UL @ values
        return lambda alpha: plain + alpha * rough - alpha**2 * across.T @ self.rest.solve(alpha, across)

    def diagonal(self, alpha: float) -> np.ndarray:
        """S_ii = Q_ii - Q_iU Q_UU^-1 Q_Ui, by selected inversion."""
        if (known := self._diagonals.get(alpha)) is not None:
            return known
        through_rest = np.zeros(self.size)
        if alpha and self.H_UL.nnz:
            links, ordinary, hubs, field = self._links
            through_rest[ordinary] = field.factor(alpha).quadratic_forms(links[ordinary])
            for start in range(0, len(hubs), _BLOCK):
                columns = links[hubs[start : start + _BLOCK]].T.toarray()
                through_rest[hubs[start : start + _BLOCK]] = (columns * field.solve(alpha, columns)).sum(axis=0)
        diagonal = 1 + alpha * self.H_LL.diagonal() - alpha**2 * through_rest
        self._diagonals = dict([*list(self._diagonals.items())[-1:], (alpha, diagonal)])  # the latest two
        return diagonal

    @cached_property
    def _links(self) -> tuple[sparse.csr_array, np.ndarray, np.ndarray, SparseField]:
        links = sparse.csr_array(self.H_UL.T)
        is_hub = np.diff(links.indptr) > _HUB_DEGREE
        ordinary = np.flatnonzero(~is_hub)
        return links, ordinary, np.flatnonzero(is_hub), SparseField(self.H_UU, links[ordinary].T @ links[ordinary])

    def probes(self, count: int) -> Iterator[np.ndarray]:
        """Blocks P (n, k) whose P P' sum to the identity, so that the traces of P' M P sum to that of M.

        On a small graph they do so exactly. On a large one they are `count` seeded columns of random signs,
        and do so on average.
        """
        if self.size <= count or self.size * self.weights.shape[0] <= _EXACT_TRACE_BUDGET:
            for start in range(0, self.size, _BLOCK):
                yield np.eye(self.size, min(_BLOCK, self.size - start), -start)
        else:
            generator = np.random.default_rng(0)
            for start in range(0, count, _BLOCK // 4):
                yield generator.choice([-1.0, 1.0], (self.size, min(_BLOCK // 4, count - start))) / np.sqrt(count)
