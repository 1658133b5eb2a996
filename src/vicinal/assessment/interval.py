"""A 95% interval for an error rate that counts groups, not rows. docs/report.md gives its measured coverage."""

import numpy as np

# Both were chosen by simulation: benchmarks/coverage.py.
PRIOR_SPREAD = 0.1  # with few errors to judge by, assume that a group is wholly right or wholly wrong
SHARED_TRAINING = 3.0  # folds share their training groups, so their errors go together


def error_interval(errors: np.ndarray, sizes: np.ndarray, *, cross_validated: bool = False) -> tuple[float, float]:
    """From each group's share of wrong rows and its size; never of zero width.

    As Korn and Graubard do, this finds how many independent trials would be as precise, and gives a binomial interval
    (here Jeffreys') for that many. It always holds the observed error.
    """
    from scipy.special import betaincinv

    shares = sizes / sizes.sum()
    error = float(np.average(errors, weights=sizes))
    groups = 1 / (shares @ shares)  # Kish's count of equal groups
    spread = shares @ (errors - error) ** 2
    # At most error * (1 - error), the spread of groups that are wholly right or wrong, which count as one trial each.
    trials = groups * (groups * error * (1 - error) + PRIOR_SPREAD) / (groups * spread + PRIOR_SPREAD)
    if cross_validated:
        trials /= 1 + SHARED_TRAINING * spread
    low, high = betaincinv(trials * error + 0.5, trials * (1 - error) + 0.5, [0.025, 0.975]).tolist()
    return min(low, error), max(high, error)
