"""The unshrunk model: normal classes with W and B by ML or REML."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from vicinal.equicorrelation.estimation import fit_pooled
from vicinal.equicorrelation.predictive import Predictive, new_block
from vicinal.equicorrelation.statistics import BlockStatistics
from vicinal.errors import InputError


@dataclass(frozen=True)
class ExactModel:
    """The new-block rule. Under REML it carries the uncertainty of the class means; under ML it plugs them in."""

    law: Predictive
    between: np.ndarray  # (K, m, m) the estimate of B itself

    @classmethod
    def fit(
        cls, statistics: BlockStatistics, names: list[Any], pooled: bool, method: str, correlation: float | None
    ) -> "ExactModel":
        """`names` are the classes', for refusals."""
        fits = [fit_pooled(statistics, method, correlation)] * len(names) if pooled else []
        for label, name in enumerate([] if pooled else names):
            try:
                fits.append(fit_pooled(statistics.of_class(label), method, correlation))
            except InputError as error:
                raise InputError(f"Class {name}: {error}") from error
        within, between = np.array([fit.within for fit in fits]), np.array([fit.between for fit in fits])
        return cls(new_block(statistics, within, between, plug_in=method == "ml"), between)

    def row_posterior(self, X: np.ndarray, priors: np.ndarray) -> np.ndarray:
        return self.law.densities.posterior(X, priors)

    def row_decisions(self, X: np.ndarray, priors: np.ndarray, costs: np.ndarray | None) -> np.ndarray:
        return self.law.densities.decide(X, priors, costs)

    def group_scores(self, X: np.ndarray, groups: np.ndarray) -> np.ndarray:
        return self.law.group_log_density(X, groups)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> "ExactModel":
        return cls(Predictive(**saved["law"]), saved["between"])
