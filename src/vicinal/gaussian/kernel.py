"""The one compiled scoring kernel. It works on a vector of observations at a time, feature by feature."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import njit

from vicinal.gaussian.vectors import exp, fill, fma, lanes, larger, load, log, store, where_less

LOG_DENSITY, POSTERIOR, DECISION = range(3)


def compiled(function: Callable[..., Any]) -> Any:
    """Compile on first use, without the GIL, and keep the machine code on disk if any folder can be written."""
    try:
        return njit(function, cache=True, nogil=True, error_model="numpy")
    except RuntimeError:  # numba found neither the installation nor the home folder writable
        return njit(function, nogil=True, error_model="numpy")


class Packed(NamedTuple):
    """Class densities as flat arrays. A family is a run of components that share one covariance."""

    whiteners: np.ndarray  # (families, m, m) lower triangular, with m made even by a row and column of zeros
    centres: np.ndarray  # (families, m) minus the whitened centre of the family
    inverse_dof: np.ndarray  # (families,) zero for a normal
    powers: np.ndarray  # (families,) log-density per unit of distance: -1/2, or -(dof + m)/2 per log1p(distance/dof)
    directions: np.ndarray  # (components, m) -2 times the whitened offset from the family's centre
    lengths: np.ndarray  # (components,) that offset's squared length
    constants: np.ndarray  # (components,) log of weight times normalising constant
    first_component: np.ndarray  # (families + 1,)
    first_family: np.ndarray  # (classes + 1,)


@compiled
def workspace(rows: int, like: np.ndarray) -> np.ndarray:
    """Zeroed room for `rows` vectors, aligned to cache lines."""
    room = np.zeros((rows + 1) * lanes(like), like.dtype)
    start = (-np.int64(room.ctypes.data) % 64) // like.itemsize
    return room[start : start + rows * lanes(like)].reshape(rows, lanes(like))


@njit(inline="always")
def score_components(x: np.ndarray, packed: Packed, white: np.ndarray, terms: np.ndarray) -> None:
    """Fill `terms` (components, lanes) with the weighted log-densities of x (m, lanes)."""
    whiteners, centres, directions = packed.whiteners, packed.centres, packed.directions
    size = whiteners.shape[1]
    for family in range(len(whiteners)):
        first, last = packed.first_component[family], packed.first_component[family + 1]
        length = fill(x, 0)
        for row in range(0, size, 2):  # two rows at a time keep the multipliers busy
            upper, lower = fill(x, centres[family, row]), fill(x, centres[family, row + 1])
            for col in range(row + 2):
                value = load(x, (col, 0))
                upper = fma(value, whiteners[family, row, col], upper)
                lower = fma(value, whiteners[family, row + 1, col], lower)
            length = fma(lower, lower, fma(upper, upper, length))
            if last - first > 1:
                store(white, (row, 0), upper)
                store(white, (row + 1, 0), lower)
        for component in range(first, last):
            distance = length
            if last - first > 1:
                other = fill(x, packed.lengths[component])
                for row in range(0, size, 2):
                    distance = fma(load(white, (row, 0)), directions[component, row], distance)
                    other = fma(load(white, (row + 1, 0)), directions[component, row + 1], other)
                distance = larger(distance + other, 0)
            if packed.inverse_dof[family] > 0:
                distance = log(fma(distance, packed.inverse_dof[family], 1))
            store(terms, (component, 0), fma(distance, packed.powers[family], packed.constants[component]))


@njit(inline="always")
def sum_components(terms: np.ndarray, packed: Packed, scores: np.ndarray) -> None:
    """Fill `scores` (classes, lanes) with the log of the sum of each class's exponentiated terms."""
    for label in range(len(scores)):
        first = packed.first_component[packed.first_family[label]]
        last = packed.first_component[packed.first_family[label + 1]]
        peak = load(terms, (first, 0))
        if last - first > 1:
            for component in range(first + 1, last):
                peak = larger(peak, load(terms, (component, 0)))
            total = fill(terms, 0)
            for component in range(first, last):
                total += exp(load(terms, (component, 0)) - peak)
            peak += log(total)
        store(scores, (label, 0), peak)


@njit(inline="always")
def to_posterior(scores: np.ndarray, log_priors: np.ndarray, sharpness: float) -> None:
    """Turn log-densities (classes, lanes) into probabilities proportional to prior * density ** sharpness."""
    peak, total = fill(scores, -np.inf), fill(scores, 0)
    for label in range(len(scores)):
        score = fma(load(scores, (label, 0)), sharpness, log_priors[label])
        store(scores, (label, 0), score)
        peak = larger(peak, score)
    for label in range(len(scores)):
        weight = exp(load(scores, (label, 0)) - peak)
        store(scores, (label, 0), weight)
        total += weight
    total = 1 / total
    for label in range(len(scores)):
        store(scores, (label, 0), load(scores, (label, 0)) * total)


@njit(inline="always")
def cheapest(probabilities: np.ndarray, costs: np.ndarray) -> Any:
    """The class of least expected cost in each lane, and its probability. Empty costs mean the most probable."""
    choice, chance, least = fill(probabilities, 0), fill(probabilities, 0), fill(probabilities, np.inf)
    for label in range(len(probabilities)):
        own = load(probabilities, (label, 0))
        risk = fill(probabilities, 0) if len(costs) else 0 - own
        for true in range(len(costs)):
            risk = fma(load(probabilities, (true, 0)), costs[true, label], risk)
        choice, chance = where_less(risk, least, label, choice), where_less(risk, least, own, chance)
        least = where_less(risk, least, risk, least)
    return choice, chance


@compiled
def score_rows(
    rows: np.ndarray,
    origin: np.ndarray,
    packed: Packed,
    wanted: int,
    log_priors: np.ndarray,
    sharpness: float,
    costs: np.ndarray,
    values: np.ndarray,
    labels: np.ndarray,
) -> bool:
    """Fill `values` (rows, classes), or `labels` if a decision is wanted. Return whether every row was finite."""
    like, step, classes = packed.whiteners, lanes(packed.whiteners), len(log_priors)
    x, white = workspace(like.shape[1], like), workspace(like.shape[1], like)
    terms, scores = workspace(len(packed.constants), like), workspace(classes, like)
    poison = fill(x, 0)
    for start in range(0, len(rows), step):
        count = min(step, len(rows) - start)
        for feature in range(rows.shape[1]):
            for lane in range(count):
                x[feature, lane] = rows[np.uint64(start + lane), feature]
            value = load(x, (feature, 0))
            poison = fma(value, 0, poison)  # NaN and infinity survive a product with zero
            store(x, (feature, 0), value - origin[feature])
        score_components(x, packed, white, terms)
        sum_components(terms, packed, scores)
        if wanted == POSTERIOR or len(costs):
            to_posterior(scores, log_priors, sharpness)
        elif wanted == DECISION:
            for label in range(classes):
                store(scores, (label, 0), fma(load(scores, (label, 0)), sharpness, log_priors[label]))
        if wanted == DECISION:
            store(terms, (0, 0), cheapest(scores, costs)[0])
            for lane in range(count):
                labels[np.uint64(start + lane)] = terms[0, lane]
        else:
            for label in range(classes):
                for lane in range(count):
                    values[np.uint64(start + lane), label] = scores[label, lane]
    store(x, (0, 0), poison)
    for lane in range(step):  # noqa: SIM110 - numba does not compile generators inside all()
        if x[0, lane] != 0:
            return False
    return True
