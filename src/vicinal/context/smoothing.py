"""Averaging over neighbours that stops at edges, in steps that double so that a long reach costs little."""

from collections.abc import Sequence

import numpy as np

from vicinal.context.canvas import Canvas
from vicinal.context.filters import average


def smooth(
    canvas: Canvas,
    planes: np.ndarray,
    spare: np.ndarray,
    costs: np.ndarray,
    reach: np.ndarray,
    steps: Sequence[int],
    rows: tuple[int, int],
) -> None:
    """Smooth `planes` in place between these rows, along and then across at each step; `spare` is overwritten.

    A pixel's `reach`, from 0 to 1, is the share of the steps' total length that it takes, shortest steps first.
    """
    total, remaining = sum(steps), sum(steps)
    across, down = canvas.offsets
    for index, step in enumerate(steps):
        shorter = sum(other for place, other in enumerate(steps) if (other, place) < (step, index))
        gate = total / step, -shorter / step
        span = canvas.span(rows[0] - remaining, rows[1] + remaining)
        average(planes, costs[0], reach, gate, across, step, span, spare)
        remaining -= step
        span = canvas.span(rows[0] - remaining, rows[1] + remaining)
        average(spare, costs[1], reach, gate, down, step, span, planes)
