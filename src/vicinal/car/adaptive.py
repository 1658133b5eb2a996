"""The default rule: the paper's density and five other kinds of evidence, weighted by leave-one-site-out."""

import numpy as np

from vicinal.car.model import Design
from vicinal.car.neighbours import NeighbourLabels, smoothing_alpha
from vicinal.car.pooling import soften
from vicinal.car.shapes import ClassShapes, NormalScores
from vicinal.car.targets import LeftOut, Targets

LABEL_TERMS = ("nearby_labels", "adjacent_labels")
TERMS = (*LABEL_TERMS, "car", "each_feature", "all_features", "with_surroundings")
START = (0.2, 0.2, 0.55, 0.15, 0.15, 0.15)  # the weights before any data; those of the four densities sum to one


class Evidence:
    """All that the training sample (n, m) says of a target's class, beside the paper's density."""

    def __init__(self, design: Design, features: np.ndarray) -> None:
        self._labels, self._scores = NeighbourLabels(design), NormalScores(features)
        scores, basis = self._scores(features), design.orthonormal[0]
        self._residuals = scores - basis @ (basis.T @ scores)
        self._shapes = [ClassShapes(view, design.labels) for view in self._views(LeftOut(design), scores)]

    def of_labels(self, targets: Targets) -> np.ndarray:
        """(2, t, K) in the order of LABEL_TERMS."""
        return soften(np.array([self._labels.nearby(targets), self._labels.adjacent(targets)]))

    def of_everything(self, targets: Targets, features: np.ndarray, car_log_density: np.ndarray) -> np.ndarray:
        """(6, t, K) in the order of TERMS."""
        left_out = targets.rows if isinstance(targets, LeftOut) else None
        views = self._views(targets, self._scores(features))
        densities = [shapes.log_density(view, left_out) for shapes, view in zip(self._shapes, views, strict=True)]
        return np.concatenate([self.of_labels(targets), soften(np.array([car_log_density, *densities]))])

    def _views(self, targets: Targets, scores: np.ndarray) -> list[np.ndarray]:
        """The scores one by one, together, and together with the mean residual around each site."""
        around = targets.weigh(smoothing_alpha(targets.design), self._residuals)
        return [scores.T[:, :, None], scores[None], np.hstack([scores - around, around])[None]]
