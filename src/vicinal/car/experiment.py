"""The paper's numerical experiment (its section 3)."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from vicinal.car.approximation import approximate_error
from vicinal.car.graph import lattice_weights
from vicinal.car.model import Design, Parameters
from vicinal.car.simulation import average, refits
from vicinal.car.targets import Unlabelled
from vicinal.errors import InputError
from vicinal.limits import check_limit


class LatticeRow(NamedTuple):
    size: int  # the lattice has size x size sites
    alpha: float
    separation: float  # Delta_0 at the target
    bayes_error: float  # (7)
    actual_error: float  # (9) for the first training sample
    approximate_error: float  # (10); NaN where it is known to fail
    expected_error: float  # the mean of (9) over the training samples
    expected_error_se: float


def lattice_experiment(
    *,
    sizes: Sequence[int] = (6, 10, 20),
    alphas: Sequence[float] = (0.2, 1.0),
    separations: Sequence[float] = (1.0, 2.0, 3.0),
    radius: float = 1.0,
    power: float = 1.0,
    prior: float = 0.5,
    estimator: str = "ml",
    likelihood: str = "induced",
    samples: int = 500,
    seed: int = 0,
) -> Iterator[LatticeRow]:
    """Error rates at the centre of a square lattice whose left and right halves are the two classes.

    Sites at most `radius` apart are neighbours, with weight distance ** -power. There is one feature, its mean is
    constant within a class, and `prior` is that of the first class. Rows of one size and alpha share their samples.
    """
    for holds, demand in [
        (all(size >= 3 for size in sizes), "Each size must be at least 3"),
        (all(0 <= alpha < np.inf for alpha in alphas), "Each alpha must be finite and at least 0"),
        (all(0 < delta < np.inf for delta in separations), "Each separation must be finite and positive"),
        (radius >= 1 and 0 <= power < np.inf, "The radius must be at least 1, and the power finite and at least 0"),
        (0 < prior < 1, "The prior must lie between 0 and 1"),
        (seed >= 0, "The seed must be at least 0"),
    ]:
        if not holds:
            raise InputError(f"{demand}.")
    check_limit("sites", max(sizes, default=0) ** 2, "choose a smaller lattice")
    priors = np.array([prior, 1 - prior])
    for size, alpha in product(sizes, alphas):
        centre = size // 2 * (size + 1)
        sites = np.delete(np.arange(size**2), centre)
        labels = (sites % size >= size // 2).astype(int)
        design = Design(lattice_weights(size, size, radius, power), sites, labels, likelihood=likelihood)
        target = Unlabelled(design, np.array([centre]))
        unit = Parameters(alpha, np.array([[np.sqrt(target.variance(alpha)[0])], [0]]), np.eye(1))
        truths = [unit._replace(coefficients=delta * unit.coefficients) for delta in separations]
        errors = [
            np.array([fit.actual_error(target, truth, priors)[0] for truth in truths])
            for fit in refits(design, unit, estimator, samples, seed)
        ]
        for delta, truth, first, *mean in zip(separations, truths, errors[0], *average(errors), strict=True):
            found = approximate_error(target, truth, priors)
            figures = found.bayes_error[0], first, found.where_reliable[0], *mean
            yield LatticeRow(size, alpha, delta, *map(float, figures))
