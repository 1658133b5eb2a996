"""The one function that maps a tile, on a thread or on a Dask worker."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from vicinal.io.areas import PixelAreas
from vicinal.io.raster_writers import BLOCK, NONE
from vicinal.mapping.model import Decision, SceneModel
from vicinal.tiles import Pixels, Window

TILE_BYTES = 192 * 2**20  # what one thread may hold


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
        own = pixels.cut(core)
        if own.valid.any():
            decision = self.classifier.classify(pixels, core, probabilities=self.probabilities)
        else:
            decision = self._blank(own.valid.shape)
        counts, hectares = self.areas.tally(core, decision.classes)
        if counts[NONE]:
            np.copyto(decision.confidence, NONE, where=~own.valid)
            if decision.probabilities is not None:
                np.copyto(decision.probabilities, np.nan, where=~own.valid)
        confidence = int(decision.confidence.sum(dtype=np.uint32)) - NONE * int(counts[NONE])
        return MappedTile(
            core,
            decision,
            Tally(counts, hectares, confidence, int(np.count_nonzero(decision.unfamiliar))),
            thinned(own.stored, core, self.preview_step)[list(self.preview_bands)],
            parcels and parcels.sums(self.classifier.features(own), own.valid, core),
        )

    def _blank(self, shape: tuple[int, ...]) -> Decision:
        chances = np.empty((len(self.classifier.priors), *shape), np.float32) if self.probabilities else None
        return Decision(np.full(shape, NONE, np.uint8), np.empty(shape, np.uint8), np.zeros(shape, bool), chances)


def thinned(values: np.ndarray, window: Window, step: int) -> np.ndarray:
    """Of a window's (..., height, width) values, those in every `step`-th row and column of the whole image."""
    return values[..., -window.row % step :: step, -window.col % step :: step]


def tile_side(halo: int, bands: int, classes: int) -> int:
    """Whole blocks of the output. Larger tiles than these save on the halo only what they lose in the cache."""
    bytes_per_pixel = 4 * bands + 12 * classes + 100
    return 2 * BLOCK if bytes_per_pixel * (2 * BLOCK + 2 * halo) ** 2 <= TILE_BYTES else BLOCK
