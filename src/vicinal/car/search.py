"""Maximising a profile likelihood over u = log(1 + alpha hbar), which does not depend on the weights' units."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.polynomial import Polynomial
from scipy.optimize import minimize_scalar

from vicinal.car.fields import SparseField
from vicinal.car.likelihood import Profile
from vicinal.car.model import Design

U_LIMIT = float(np.log1p(1e6))
COARSE_GRID = np.array([0, 0.3, 0.7, 1.2, 2, 3, 4.5, 6.5, 9, 11.5, U_LIMIT])
_LARGE_GRAPH = 5_000
_ROUNDS = 8


def alpha_at(design: Design, u: float) -> float:
    return float(np.expm1(u) / design.mean_degree) if design.mean_degree else 0.0


def maximise(function: Callable[[float], float], grid: np.ndarray = COARSE_GRID, costly: bool = False) -> float:
    """The best point of a grid, refined between its neighbours. A flat function gives the grid's start.

    A `costly` function is followed only until it has fallen twice running, and is refined to fewer digits.
    """
    values: list[float] = []
    for u in grid:
        values.append(function(u))
        if costly and len(values) > 2 and values[-3] > values[-2] > values[-1]:
            break
    if np.ptp(values) <= 1e-8 * max(1, abs(values[0])):
        return float(grid[0])
    best, last = int(np.argmax(values)), len(grid) - 1
    if (best == 0 and function(grid[0] + 1e-6) <= values[0]) or (
        best == last and function(grid[last] - 1e-2) <= values[last]
    ):
        return float(grid[best])
    bounds = grid[max(best - 1, 0)], grid[min(best + 1, last)]
    options = {"xatol": 2e-4 if costly else 1e-7}
    found = minimize_scalar(lambda u: -function(u), bounds=bounds, method="bounded", options=options)
    return float(found.x if -found.fun > values[best] else grid[best])


def most_likely(profile: Profile, restricted: bool) -> float:
    """The u that maximises l, or l_R if `restricted`."""
    precision = profile.design.precision
    # Unless most sites are labelled, factorising Q_UU costs as much as Q, and there is little to save.
    if precision.size >= max(_LARGE_GRAPH, len(precision.unlabelled)) and isinstance(precision.whole, SparseField):
        found = _with_few_factorisations(profile, restricted, precision.whole)
        if found is not None:
            return found
    costly = precision.weights.shape[0] >= _LARGE_GRAPH
    return maximise(lambda u: profile.value(alpha_at(profile.design, u), restricted), costly=costly)


def _with_few_factorisations(profile: Profile, restricted: bool, whole: SparseField) -> float | None:
    """Maximise with a rough logdet Q, corrected by a polynomial through its exact errors at the points found so far.

    The points converge on the exact maximum, as in the secant method. None if they have not settled.
    """
    design = profile.design

    def corrected(correction: Polynomial, u: float) -> float:
        alpha = alpha_at(design, u)
        estimate = whole.rough_log_determinant(alpha) + correction(u) - design.precision.rest.log_determinant(alpha)
        return profile.value(alpha, restricted, estimate)

    def error(u: float) -> float:
        return whole.log_determinant(alpha_at(design, u)) - whole.rough_log_determinant(alpha_at(design, u))

    u = maximise(partial(corrected, Polynomial([0])), costly=True)
    points = [u - 0.02 if u > 1 else u + 0.02, u]
    for _ in range(_ROUNDS):
        latest = points[-3:]
        correction = Polynomial.fit(latest, [error(point) for point in latest], len(latest) - 1)
        u = maximise(partial(corrected, correction), np.unique(np.clip([u - 0.5, u, u + 0.5], 0, U_LIMIT)))
        if min(abs(u - point) for point in latest) < (3e-4 if len(latest) == 3 else 1e-6):
            return u
        points.append(u)
    return None
