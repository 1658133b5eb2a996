"""How strongly the rows of a block resemble each other."""

from typing import NamedTuple

import numpy as np

from vicinal.equicorrelation.canonical import Basis, mean_precisions
from vicinal.equicorrelation.estimation import checked_covariance
from vicinal.equicorrelation.statistics import BlockStatistics
from vicinal.errors import InputError


class WilksTest(NamedTuple):
    wilks: float  # Lambda = |S_W| / |S_W + S_B|
    statistic: float  # Rao's F
    df1: int
    df2: float
    p_value: float


def zero_correlation_test(statistics: BlockStatistics) -> WilksTest:
    """Test B = 0 in the pooled model, for blocks of any sizes. A small p-value says that blocks matter."""
    from scipy.special import fdtrc

    size, dof, spare = statistics.n_features, statistics.within_dof, len(statistics.sizes) - statistics.n_classes
    if spare < 1:
        raise InputError("The test of zero correlation needs a class with two blocks or more.")
    within = checked_covariance(statistics.scatter.sum(axis=0), dof, statistics.means)
    deviations = statistics.means - statistics.class_averages(statistics.sizes)[statistics.labels]
    log_wilks = -np.log1p(Basis.of(within, (statistics.sizes * deviations.T) @ deviations / dof).ratios).sum()
    df1, squares = size * spare, size**2 + spare**2
    root = np.sqrt((df1**2 - 4) / (squares - 5)) if squares > 5 else 1
    df2 = float(root * (dof - (size - spare + 1) / 2) - df1 / 2 + 1)
    statistic = float(np.expm1(-log_wilks / root) * df2 / df1)
    return WilksTest(float(np.exp(log_wilks)), statistic, df1, df2, float(fdtrc(df1, df2, max(statistic, 0))))


def intraclass_correlations(within: np.ndarray, between: np.ndarray) -> np.ndarray:
    """(m,) ascending: the generalised eigenvalues of (Gamma1, Gamma0).

    >>> intraclass_correlations(np.eye(2), np.diag([3.0, 0.0]))
    array([0.  , 0.75])
    """
    ratios = Basis.of(within, between).ratios
    return ratios / (1 + ratios)


def effective_sample_size(statistics: BlockStatistics, within: np.ndarray, between: np.ndarray) -> np.ndarray:
    """(K, m) each class's sum of n / (1 + (n - 1) rho), along the directions of `intraclass_correlations`."""
    ratios = Basis.of(within, between).ratios
    return (1 + ratios) * statistics.class_sums(mean_precisions(statistics.sizes, ratios))
