"""What one tile adds to each parcel that reaches it."""

from typing import NamedTuple

import numpy as np

from vicinal.gaussian.kernel import compiled
from vicinal.io.outlines import Outline
from vicinal.tiles import Window


class ParcelSums(NamedTuple):
    rows: np.ndarray  # (parcels,) positions in the layer
    counts: np.ndarray  # (parcels, 2) pixels covered, and those of them that were observed
    features: np.ndarray  # (parcels, features) summed over the observed pixels


class TileParcels(NamedTuple):
    """The parcels that reach one tile. Each is summed by itself, so they may overlap."""

    rows: list[int]
    outlines: list[Outline]

    def sums(self, features: np.ndarray, valid: np.ndarray, tile: Window) -> ParcelSums:
        features, valid = np.ascontiguousarray(features), np.array(valid)
        counts, totals = np.zeros((len(self.rows), 2), np.int64), np.zeros((len(self.rows), len(features)))
        for at, outline in enumerate(self.outlines):
            if part := outline.window.overlap(tile):
                _add(features, valid, outline.cover(part), part.row - tile.row, part.col - tile.col, counts, totals, at)
        return ParcelSums(np.array(self.rows), counts, totals)


@compiled
def _add(
    features: np.ndarray,
    valid: np.ndarray,
    cover: np.ndarray,
    top: int,
    left: int,
    counts: np.ndarray,
    totals: np.ndarray,
    at: int,
) -> None:
    for row in range(cover.shape[0]):
        for col in range(cover.shape[1]):
            if cover[row, col]:
                counts[at, 0] += 1
                if valid[top + row, left + col]:
                    counts[at, 1] += 1
                    for feature in range(len(features)):
                        totals[at, feature] += features[feature, top + row, left + col]
