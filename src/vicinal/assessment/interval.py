"""A 95% interval for an error rate that counts groups, not rows."""

import numpy as np


def error_interval(errors: np.ndarray, sizes: np.ndarray) -> tuple[float, float]:
    """Korn and Graubard's (1998) interval, from each held-out group's share of wrong rows and its size."""
    from scipy.special import betaincinv

    shares = sizes / sizes.sum()
    error = float(shares @ errors)
    trials = 1 / float(shares @ shares)
    wrong, right = trials * error, trials * (1 - error)
    return (
        float(betaincinv(wrong, right + 1, 0.025)) if wrong > 0 else 0.0,
        float(betaincinv(wrong + 1, right, 0.975)) if right > 0 else 1.0,
    )
