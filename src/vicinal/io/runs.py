"""Connected patches of one class in a label raster, found from its runs along rows so that no image is held."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from vicinal.io.grid import Grid
from vicinal.io.label_raster import LabelRaster, stripes
from vicinal.tiles import Window

BATCH = 2**18  # runs


class Runs(NamedTuple):
    """Stretches of one code along a row, in reading order."""

    rows: np.ndarray
    starts: np.ndarray
    ends: np.ndarray  # one past the last column
    codes: np.ndarray

    def only(self, chosen: np.ndarray | slice) -> "Runs":
        return Runs(*(field[chosen] for field in self))


def read_runs(labels: LabelRaster, grid: Grid) -> Runs:
    parts, seen = [], np.empty(0, labels.raster.dtype)
    for window in stripes(grid):
        codes, valid = labels.read(window)
        breaks = np.ones((window.height, window.width + 1), bool)
        breaks[:, 1:-1] = (codes[:, 1:] != codes[:, :-1]) | ~(valid[:, 1:] & valid[:, :-1])
        rows, starts = np.divmod(np.flatnonzero(breaks[:, :-1] & valid), window.width)
        ends = np.flatnonzero(breaks[:, 1:] & valid) % window.width + 1
        seen = np.union1d(seen, codes[rows, starts])
        labels.check_codes(seen)
        parts.append((*(part.astype(np.int32) for part in (rows + window.row, starts, ends)), codes[rows, starts]))
    return Runs(*map(np.concatenate, zip(*parts, strict=True)))


def patch_of_each(runs: Runs) -> np.ndarray:
    """Number the patches: runs of one code belong together if they touch, even at a corner."""
    count = len(runs.rows)
    pairs = np.hstack([_touching(runs, start) for start in range(0, count, BATCH)])
    return connected_components(coo_array((np.ones(pairs.shape[1], bool), pairs), (count, count)), directed=False)[1]


def _touching(runs: Runs, start: int) -> np.ndarray:
    """The positions, (2, pairs), of one batch's runs and those of the same code that they touch in the next row."""
    size = len(runs.rows[start : start + BATCH])
    near = runs.only(slice(start, np.searchsorted(runs.rows, runs.rows[start + size - 1] + 1, "right")))
    width = int(near.ends.max()) + 1
    starts, ends = (near.rows.astype(np.int64) * width + cols for cols in (near.starts, near.ends))
    first = np.searchsorted(ends, starts[:size] + width)
    counts = np.searchsorted(starts, ends[:size] + width, "right") - first
    upper = np.repeat(np.arange(size), counts)
    lower = np.arange(len(upper)) + np.repeat(first - (np.cumsum(counts) - counts), counts)
    return np.array([upper, lower], np.int32)[:, near.codes[upper] == near.codes[lower]] + start


def patch_masks(runs: Runs, patches: np.ndarray) -> Iterator[tuple[Runs, Window, np.ndarray]]:
    """Each patch's runs, window and pixels."""
    order = np.argsort(patches, kind="stable")
    for members in np.split(order, np.flatnonzero(np.diff(patches[order])) + 1):
        own = runs.only(members)
        top, left = int(own.rows[0]), int(own.starts.min())
        window = Window(top, left, int(own.rows[-1]) + 1 - top, int(own.ends.max()) - left)
        toggles = np.zeros((window.height, window.width + 1), bool)
        toggles[own.rows - top, own.starts - left] = toggles[own.rows - top, own.ends - left] = True
        yield own, window, np.logical_xor.accumulate(toggles[:, :-1], axis=1)
