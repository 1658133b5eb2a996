"""What the labels around a site say of its class."""

import numpy as np

from vicinal.car.model import Design
from vicinal.car.targets import LeftOut, Targets

_REACH = 5.0  # alpha hbar of the smoothing
_BACKGROUND = 0.05  # the weight of the overall shares, against at most 1 for the labels nearby
_BACKGROUND_PAIRS = 3.0  # in sites' worth of links


def smoothing_alpha(design: Design) -> float:
    """The alpha at which labels and residuals are averaged around a site, whatever the features' own alpha."""
    return _REACH / design.mean_degree if design.mean_degree else 0.0


class NeighbourLabels:
    """Two kinds of evidence, each (t, K) on the log scale and up to a constant at each site."""

    def __init__(self, design: Design) -> None:
        self._design, self._members = design, np.eye(design.class_count)[design.labels]
        self._placed = np.zeros((design.weights.shape[0], design.class_count))
        self._placed[design.sites] = self._members / (design.mean_degree or 1)
        self._pairs = self._members.T @ (design.weights @ self._placed)[design.sites]

    def nearby(self, targets: Targets) -> np.ndarray:
        """How much commoner each class is around the site than overall, with the weights c of (4).

        These pass through unlabelled sites, so labels count at any distance, and less the further they are.
        """
        local = targets.weigh(smoothing_alpha(self._design), self._members).clip(0)
        return np.log(local / self._members.mean(axis=0) + _BACKGROUND)

    def adjacent(self, targets: Targets) -> np.ndarray:
        """How usual the neighbours' labels are beside each class. Unlike classes may attract, as town and country."""
        counts = targets.links() @ self._placed
        totals = self._pairs.sum(axis=0) + 1e-9
        pairs = self._pairs + _BACKGROUND_PAIRS * totals / totals.sum()
        if not isinstance(targets, LeftOut):
            return 2 * counts @ np.log(pairs / pairs.sum(axis=1, keepdims=True)).T
        evidence, own = np.empty_like(counts), self._members[targets.rows]
        for label, row in enumerate(pairs):
            without = np.maximum(row - own[:, [label]] * counts - own * counts[:, [label]], 1e-12)
            evidence[:, label] = (counts * np.log(without / without.sum(axis=1, keepdims=True))).sum(axis=1)
        return 2 * evidence
