"""Compiled filters along one direction of a canvas. `span` is the run of positions to write."""

import numpy as np

from vicinal.gaussian.kernel import compiled, workspace
from vicinal.gaussian.vectors import exp, fill, fma, lanes, larger, load, smaller, store, where_less

BREADTH = 2
BLOCKED = 1e30
WALL = 14.0  # a path that costs this much carries nothing, which also keeps slow subnormal numbers away


@compiled
def edge_costs(
    planes: np.ndarray,
    valid: np.ndarray,
    metric: np.ndarray,
    allowance: float,
    ahead: int,
    aside: int,
    span: tuple[int, int],
    out: np.ndarray,
) -> None:
    """|metric step|^2 - allowance if that is positive, or BLOCKED unless both ends of the step are valid.

    The step is the mean of x[p + ahead] - x[p] and its BREADTH parallel steps to either side, of which those that are
    not valid count as zero. A boundary shows in them all, and noise does not.
    """
    steps, usable = workspace(len(planes), planes), workspace(2 * BREADTH + 1, planes)
    for at in range(span[0], span[1], lanes(planes)):
        for row in range(2 * BREADTH + 1):
            there = at + (row - BREADTH) * aside
            store(usable, (row, 0), load(valid, (0, there)) * load(valid, (0, there + ahead)) * (1 / (2 * BREADTH + 1)))
        for plane in range(len(planes)):
            step = fill(planes, 0)
            for row in range(2 * BREADTH + 1):
                there = at + (row - BREADTH) * aside
                step = fma(
                    load(planes, (plane, there + ahead)) - load(planes, (plane, there)), load(usable, (row, 0)), step
                )
            store(steps, (plane, 0), step)
        total = fill(planes, -allowance)
        for axis in range(len(metric)):
            along = fill(planes, 0)
            for plane in range(len(planes)):
                along = fma(load(steps, (plane, 0)), metric[axis, plane], along)
            total = fma(along, along, total)
        store(out, (at,), where_less(0, load(usable, (BREADTH, 0)), larger(total, 0), BLOCKED))


@compiled
def add_squared_steps(
    planes: np.ndarray, valid: np.ndarray, back: int, ahead: int, span: tuple[int, int], out: np.ndarray
) -> None:
    """Where both pixels are valid, add |x[p + ahead] - x[p - back]|^2 to the first plane of `out` and 1 to the second."""
    for at in range(span[0], span[1], lanes(planes)):
        total = fill(planes, 0)
        for plane in range(len(planes)):
            step = load(planes, (plane, at + ahead)) - load(planes, (plane, at - back))
            total = fma(step, step, total)
        both = load(valid, (0, at + ahead)) * load(valid, (0, at - back))
        store(out, (0, at), fma(total, both, load(out, (0, at))))
        store(out, (1, at), load(out, (1, at)) + both)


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
