"""What it costs to carry evidence from a pixel to its neighbour."""

from typing import NamedTuple

import numpy as np

from vicinal.context.canvas import Canvas
from vicinal.context.filters import WALL, squared_steps


class Edges(NamedTuple):
    """A step between two pixels costs |metric (x - x')|^2 - allowance, if that is positive."""

    metric: np.ndarray  # (axes, features)
    allowance: float

    def costs(self, canvas: Canvas, features: np.ndarray, valid: np.ndarray) -> np.ndarray:
        """Two planes, of steps to the right and down. No step leads to or from a pixel that is not valid."""
        costs = _lengths(canvas, features, valid, self.metric)
        blocked = costs < 0
        np.subtract(costs, np.float32(self.allowance), out=costs)
        np.maximum(costs, np.float32(0), out=costs)
        np.copyto(costs, np.float32(WALL), where=blocked)
        return costs


def median_step(canvas: Canvas, features: np.ndarray, valid: np.ndarray, metric: np.ndarray) -> float:
    """The median of |metric (x - x')|^2 over neighbours that differ; resampled images repeat their pixels."""
    lengths = _lengths(canvas, features, valid, metric)[:, ::5]
    lengths = lengths[lengths > 0]
    return float(np.median(lengths)) if len(lengths) else 1.0


def _lengths(canvas: Canvas, features: np.ndarray, valid: np.ndarray, metric: np.ndarray) -> np.ndarray:
    lengths = canvas.planes(2)
    lengths[:, : canvas.start] = -1
    for offset, out in zip(canvas.offsets, lengths, strict=True):
        squared_steps(features, valid, np.array(metric, np.float32, order="C"), 0, offset, canvas.span(), out)
    return lengths
