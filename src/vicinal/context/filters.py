"""Compiled filters along one direction of a canvas. `span` is the run of positions to write."""

import numpy as np

from vicinal.gaussian.kernel import compiled, workspace
from vicinal.gaussian.vectors import exp, fill, fma, lanes, larger, load, smaller, store, where_less

WALL = 14.0  # a path that costs this much carries nothing, which also keeps slow subnormal numbers away


@compiled
def squared_steps(
    planes: np.ndarray,
    valid: np.ndarray,
    metric: np.ndarray,
    back: int,
    ahead: int,
    span: tuple[int, int],
    out: np.ndarray,
) -> None:
    """|metric (x[p + ahead] - x[p - back])|^2, or -1 unless both pixels are valid. An empty metric is the identity."""
    steps = workspace(len(planes), planes)
    for at in range(span[0], span[1], lanes(planes)):
        total = fill(planes, 0)
        for plane in range(len(planes)):
            step = load(planes, (plane, at + ahead)) - load(planes, (plane, at - back))
            if len(metric):
                store(steps, (plane, 0), step)
            else:
                total = fma(step, step, total)
        for axis in range(len(metric)):
            along = fill(planes, 0)
            for plane in range(len(planes)):
                along = fma(load(steps, (plane, 0)), metric[axis, plane], along)
            total = fma(along, along, total)
        both = load(valid, (0, at + ahead)) * load(valid, (0, at - back))
        store(out, (at,), where_less(both, 1, -1, total))


@compiled
def window_sums(planes: np.ndarray, offset: int, radius: int, span: tuple[int, int], out: np.ndarray) -> None:
    """Sums over `radius` pixels to either side. A running sum would round differently in each tile."""
    for plane in range(len(planes)):
        for at in range(span[0], span[1], lanes(planes)):
            total = fill(planes, 0)
            for step in range(-radius, radius + 1):
                total += load(planes, (plane, at + step * offset))
            store(out, (plane, at), total)


@compiled
def average(
    planes: np.ndarray,
    costs: np.ndarray,
    reach: np.ndarray,
    gate: tuple[float, float],
    offset: int,
    step: int,
    span: tuple[int, int],
    out: np.ndarray,
) -> None:
    """Average each pixel with the two that lie `step` pixels away.

    Each weighs exp(-the costs on the way there), times gate[0] * reach + gate[1] held between 0 and 1.
    """
    for at in range(span[0], span[1], lanes(planes)):
        cost_back, cost_ahead = fill(planes, 0), fill(planes, 0)
        for crossed in range(step):
            cost_back += load(costs, (at - (crossed + 1) * offset,))
            cost_ahead += load(costs, (at + crossed * offset,))
        opening = smaller(larger(fma(load(reach, (at,)), gate[0], gate[1]), 0), 1)
        back = where_less(cost_back, WALL, opening * exp(0 - cost_back), 0)
        ahead = where_less(cost_ahead, WALL, opening * exp(0 - cost_ahead), 0)
        share = 1 / (1 + back + ahead)
        for plane in range(len(planes)):
            total = fma(load(planes, (plane, at - step * offset)), back, load(planes, (plane, at)))
            store(out, (plane, at), fma(load(planes, (plane, at + step * offset)), ahead, total) * share)
