"""Q = I + alpha H at any alpha: by sparse factorisation, or in closed form on a full grid."""

from functools import cached_property
from threading import Lock
from typing import Any

import numpy as np
import qdldl
from scipy import fft, linalg, sparse

from vicinal.car.factor import Factor
from vicinal.car.graph import full_grid, laplacian

_LANCZOS_STEPS = 60
_FACTORS_KEPT = 2  # a fitted rule alternates between two values of alpha


class SparseField:
    """Q for a positive semidefinite H. The ordering is found once, and the latest factorisations are kept.

    `pattern` names more entries to store, as zeros, so that the factor yields the inverse there.
    """

    def __init__(self, H: sparse.csr_array, pattern: sparse.csr_array | None = None) -> None:
        self.H, self.size, self._pattern = H, H.shape[0], pattern
        self._solver: qdldl.Solver | None = None
        self._factors: dict[float, Factor] = {}
        self._log_determinants = {0.0: 0.0}
        self._lock = Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return SparseField, (self.H, self._pattern)  # neither the solver nor the lock can be pickled

    def factor(self, alpha: float) -> Factor:
        with self._lock:
            if alpha not in self._factors and len(self._factors) == _FACTORS_KEPT:
                del self._factors[next(iter(self._factors))]
            self._factors[alpha] = self._factors.pop(alpha) if alpha in self._factors else self._factorise(alpha)
            return self._factors[alpha]

    def _factorise(self, alpha: float) -> Factor:
        upper, entries = self._upper
        upper.data = alpha * entries
        upper.data[upper.indptr[1:] - 1] += 1
        if self._solver is None:
            self._solver = qdldl.Solver(upper, upper=True)
        else:
            self._solver.update(upper, upper=True)
        return Factor(*self._solver.factors())

    def log_determinant(self, alpha: float) -> float:
        if self.size and alpha not in self._log_determinants:
            self._log_determinants[alpha] = self.factor(alpha).log_determinant
        return self._log_determinants.get(alpha, 0.0)

    def solve(self, alpha: float, right: np.ndarray) -> np.ndarray:
        """Q^-1 right, for `right` (size, k)."""
        return self.factor(alpha).solve(right) if alpha and self.size else right

    def inverse_diagonal(self, alpha: float) -> np.ndarray:
        return self.factor(alpha).inverse_diagonal() if alpha and self.size else np.ones(self.size)

    def rough_log_determinant(self, alpha: float) -> float:
        """A seeded stochastic estimate that needs no factorisation, and whose error is smooth in alpha."""
        eigenvalues, counts = self._rough_spectrum
        return float(counts @ np.log1p(alpha * eigenvalues))

    @cached_property
    def _upper(self) -> tuple[sparse.csc_matrix, np.ndarray]:
        """The upper triangle of H with its whole diagonal stored, and a copy of its entries."""
        stored = sparse.eye_array(self.size) if self._pattern is None else sparse.eye_array(self.size) + self._pattern
        upper = sparse.triu(self.H + 1j * stored, format="csc")  # the imaginary part keeps zeros from being pruned
        upper.sort_indices()
        entries = upper.data.real.copy()
        return sparse.csc_matrix((entries, upper.indices, upper.indptr), upper.shape), entries

    @cached_property
    def _rough_spectrum(self) -> tuple[np.ndarray, np.ndarray]:
        """Nodes and weights of Lanczos quadrature for the spectrum of H, from one vector of random signs."""
        vector = np.random.default_rng(0).choice([-1.0, 1.0], self.size) / np.sqrt(self.size)
        previous, diagonal, couplings = np.zeros(self.size), [], [0.0]
        for _ in range(_LANCZOS_STEPS):
            image = self.H @ vector - couplings[-1] * previous
            diagonal.append(image @ vector)
            image -= diagonal[-1] * vector
            couplings.append(float(np.linalg.norm(image)))
            if couplings[-1] <= 1e-10 * max(diagonal):
                break
            previous, vector = vector, image / couplings[-1]
        eigenvalues, vectors = linalg.eigh_tridiagonal(diagonal, couplings[1:-1])
        return eigenvalues.clip(0), self.size * vectors[0] ** 2


class GridField:
    """Q on a full rook grid, which the two-dimensional DCT-II diagonalises."""

    def __init__(self, rows: int, cols: int, weight: float) -> None:
        down, across = (2 - 2 * np.cos(np.pi * np.arange(count) / count) for count in (rows, cols))
        self.eigenvalues = weight * np.add.outer(down, across)

    def log_determinant(self, alpha: float) -> float:
        return float(np.log1p(alpha * self.eigenvalues).sum())

    def solve(self, alpha: float, right: np.ndarray) -> np.ndarray:
        """Q^-1 right, for `right` (size, k)."""
        spectrum = fft.dctn(right.reshape(*self.eigenvalues.shape, -1), axes=(0, 1), norm="ortho")
        spectrum /= 1 + alpha * self.eigenvalues[..., None]
        return fft.idctn(spectrum, axes=(0, 1), norm="ortho").reshape(right.shape)


def whole_field(weights: sparse.csr_array) -> SparseField | GridField:
    """Q over all the sites of a graph."""
    grid = full_grid(weights)
    return SparseField(laplacian(weights)) if grid is None else GridField(*grid)
