"""What it costs to carry evidence from a pixel to its neighbour."""

from typing import NamedTuple

import numpy as np

from vicinal.context.canvas import Canvas
from vicinal.context.filters import BLOCKED, edge_costs


class Edges(NamedTuple):
    """A step in the features costs |metric step|^2 - allowance, if that is positive."""

    metric: np.ndarray  # (axes, features)
    allowance: float

    def costs(self, canvas: Canvas, features: np.ndarray, valid: np.ndarray) -> np.ndarray:
        """Two planes, of steps to the right and down. No step leads to or from a pixel that is not valid."""
        costs, metric = canvas.planes(2), np.array(self.metric, np.float32, order="C")
        costs[:, : canvas.start] = BLOCKED
        for ahead, aside, out in zip(canvas.offsets, canvas.offsets[::-1], costs, strict=True):
            edge_costs(features, valid, metric, np.float32(self.allowance), ahead, aside, canvas.span(), out)
        return costs


def median_step(canvas: Canvas, features: np.ndarray, valid: np.ndarray, metric: np.ndarray) -> float:
    """The median of |metric step|^2 over neighbours that differ; resampled images repeat their pixels."""
    lengths = Edges(metric, 0).costs(canvas, features, valid)[:, ::11]
    lengths = lengths[(lengths > 0) & (lengths < BLOCKED / 2)]
    return float(np.median(lengths)) if len(lengths) else 1.0
