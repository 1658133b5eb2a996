"""From log-densities to probabilities and decisions, for any number of classes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from vicinal.errors import InputError


def log_priors(priors: np.ndarray) -> np.ndarray:
    """Logarithms, with minus infinity for a class that is ruled out."""
    with np.errstate(divide="ignore"):
        return np.log(priors)


def posterior(log_density: np.ndarray, priors: np.ndarray) -> np.ndarray:
    """Bayes' rule on (rows, classes) log-densities; priors are (classes,) or (rows, classes)."""
    score = log_density + log_priors(priors)
    weight = np.exp(score - score.max(axis=-1, keepdims=True))
    return weight / weight.sum(axis=-1, keepdims=True)


def decide(probabilities: np.ndarray, costs: np.ndarray | None = None) -> np.ndarray:
    """The class of least expected cost, where costs[true, chosen]; without costs, the most probable."""
    return probabilities.argmax(axis=-1) if costs is None else (probabilities @ costs).argmin(axis=-1)


def resolve_priors(priors: Any, classes: Sequence[Any] | np.ndarray) -> np.ndarray | None:
    """Priors that sum to one, from "equal", a sequence in class order or a mapping by label. None stays None."""
    if priors is None:
        return None
    if isinstance(priors, str):
        if priors != "equal":
            raise InputError(f"Priors must be 'equal' or one number for each class, not {priors!r}.")
        priors = np.ones(len(classes))
    elif hasattr(priors, "keys"):
        _check_labels("priors", priors.keys(), classes)
        if missing := [str(label) for label in classes if label not in priors]:
            raise InputError(f"The priors leave out {', '.join(missing)}; give one for each class.")
        priors = [priors[label] for label in classes]
    weights = _non_negative("priors", priors, (len(classes),))
    return weights / weights.sum()


def resolve_costs(costs: Any, classes: Sequence[Any] | np.ndarray) -> np.ndarray | None:
    """A [true, chosen] matrix from a matrix in class order, a DataFrame, or a mapping by label.

    A mapping is {true: {chosen: cost}} or {(true, chosen): cost}; a mistake that it leaves out costs 1.
    """
    if costs is None:
        return None
    if hasattr(costs, "columns"):
        costs = costs.to_dict("index")
    if isinstance(costs, Mapping):
        pairs = {}
        for key, value in costs.items():
            if isinstance(value, Mapping):
                pairs.update({(key, chosen): cost for chosen, cost in value.items()})
            elif isinstance(key, tuple) and len(key) == 2:
                pairs[key] = value
            else:
                raise InputError("Costs by label must be {true: {chosen: cost}} or {(true, chosen): cost}.")
        _check_labels("costs", [label for pair in pairs for label in pair], classes)
        costs = [[pairs.get((true, chosen), float(true != chosen)) for chosen in classes] for true in classes]
    return _non_negative("costs", costs, (len(classes), len(classes)))


def _check_labels(what: str, labels: Any, classes: Sequence[Any] | np.ndarray) -> None:
    known = list(classes)
    for label in labels:
        if label not in known:
            raise InputError(f"The {what} name {label!r}, but the classes are {', '.join(map(str, known))}.")


def _non_negative(what: str, values: Any, shape: tuple[int, ...]) -> np.ndarray:
    try:
        array = np.array(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"The {what} must be numbers: {error}.") from error
    if array.shape != shape:
        raise InputError(f"With {shape[0]} classes the {what} need shape {shape}, not {array.shape}.")
    if not np.isfinite(array).all() or (array < 0).any() or not array.any():
        raise InputError(f"The {what} must be finite, not negative, and not all zero.")
    return array
