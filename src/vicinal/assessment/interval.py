"""A 95% interval for an error rate that counts groups, not rows.

The constants were chosen by simulation. benchmarks/coverage.py measures the coverage, and docs/report.md gives it.
"""

import numpy as np

PRIOR_SPREAD = 0.1  # with few errors to judge by, assume that a group is wholly right or wholly wrong
SHARED_TRAINING = 1.2


def fold_inflation(labels: np.ndarray) -> float:
    """How much more a cross-validated error varies than one from fresh groups, given each held-out group's class.

    Folds share their training groups, so their errors go together; the more so the fewer groups a class has.
    """
    return SHARED_TRAINING + len(np.unique(labels)) / len(labels)


def error_interval(errors: np.ndarray, sizes: np.ndarray, inflation: float = 1) -> tuple[float, float]:
    """From each group's share of wrong rows and its size; `inflation` multiplies the variance.

    As Korn and Graubard do, this finds how many independent trials would be as precise, and gives a binomial interval
    (here Jeffreys') for that many. It always holds the observed error, and is never of zero width.
    """
    from scipy.special import betaincinv

    shares = sizes / sizes.sum()
    error = float(np.average(errors, weights=sizes))
    groups = 1 / (shares @ shares)  # Kish's count of equal groups
    # At most error * (1 - error), the spread of groups that are wholly right or wrong, which count as one trial each.
    spread = shares @ (errors - error) ** 2
    trials = groups * (groups * error * (1 - error) + PRIOR_SPREAD) / (groups * spread + PRIOR_SPREAD) / inflation
    low, high = betaincinv(trials * error + 0.5, trials * (1 - error) + 0.5, [0.025, 0.975]).tolist()
    return min(low, error), max(high, error)
