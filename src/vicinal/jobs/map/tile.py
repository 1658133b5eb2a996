"""The one function that maps a tile, on a thread or on a Dask worker."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from vicinal.gaussian.kernel import compiled
from vicinal.io.areas import PixelAreas
from vicinal.io.raster_writers import BLOCK, NONE
from vicinal.mapping.model import Decision, SceneModel
from vicinal.tiles import Pixels, Window

TILE_BYTES = 96 * 2**20  # what one thread may hold


class Tally(NamedTuple):
    """Sums over pixels. The first two are by class position, with the unobserved pixels at NONE."""

    pixels: np.ndarray  # (256,)
    hectares: np.ndarray  # (256,)
    confidence: int
    unfamiliar: int


class MappedTile(NamedTuple):
    window: Window
    decision: Decision
    tally: Tally
    image: np.ndarray  # the preview's bands, at the preview's pixels
    parcel_sums: Any


@dataclass(frozen=True)
class TileMapper:
    classifier: SceneModel
    probabilities: bool
    areas: PixelAreas
    preview_bands: Sequence[int]
    preview_step: int

    def __call__(self, core: Window, parcels: Any, pixels: Pixels) -> MappedTile:
        """`pixels` covers `core` and the classifier's halo. `parcels` is None or the TileParcels that reach `core`."""
        decision = self.classifier.classify(pixels, core, probabilities=self.probabilities)
        sums = _sum_observed(decision.confidence.ravel()), int(np.count_nonzero(decision.unfamiliar))
        rows, cols = core.within(pixels.window)
        own = pixels._replace(window=core, stored=pixels.stored[:, rows, cols], valid=pixels.valid[rows, cols])
        return MappedTile(
            core,
            decision,
            Tally(*self.areas.tally(core, decision.classes), *sums),
            thinned(own.stored, core, self.preview_step)[list(self.preview_bands)],
            parcels and parcels.sums(self.classifier.features(own), own.valid, core),
        )


def thinned(values: np.ndarray, window: Window, step: int) -> np.ndarray:
    """Of a window's (..., height, width) values, those in every `step`-th row and column of the whole image."""
    return values[..., -window.row % step :: step, -window.col % step :: step]


def tile_side(halo: int, bands: int, classes: int) -> int:
    """Whole blocks of the output: enough that the halo adds little work, if memory allows."""
    bytes_per_pixel = 4 * bands + 8 * classes
    affordable = int((TILE_BYTES / bytes_per_pixel) ** 0.5) - 2 * halo
    return BLOCK * max(min(4 if halo > 8 else 2, round(affordable / BLOCK)), 1)


@compiled
def _sum_observed(confidence: np.ndarray) -> int:
    total = 0
    for index in range(len(confidence)):
        total += np.int64(confidence[index]) * (confidence[index] != NONE)
    return total
