"""What the report needs from the whole map, gathered a tile at a time."""

from typing import Any

import numpy as np

from vicinal.errors import InputError
from vicinal.io.raster_writers import NONE
from vicinal.jobs.map.stream import TileStream
from vicinal.jobs.map.tile import MappedTile, thinned
from vicinal.report.content import Areas, Preview
from vicinal.tiles import NO_CLASS


class Summary:
    def __init__(self, stream: TileStream, class_count: int) -> None:
        self._scene = scene = stream.scene
        self._class_count, self._areas, self._step = class_count, stream.mapper.areas, stream.mapper.preview_step
        shape = tuple(-(-side // self._step) for side in scene.grid.shape)
        self._preview = Preview(
            np.zeros((len(scene.preview_bands), *shape), np.float32),
            [scene.band_names[band] for band in scene.preview_bands],
            np.full(shape, NO_CLASS, np.uint8),
            np.zeros(shape, np.uint8),
            np.zeros(shape, bool),
        )
        self._pixels, self._hectares = np.zeros(256, np.int64), np.zeros(256)
        self._confidence = self._unfamiliar = 0

    def add(self, tile: MappedTile) -> None:
        window, tally = tile.window, tile.tally
        self._pixels += tally.pixels
        self._hectares += tally.hectares
        self._confidence += tally.confidence
        self._unfamiliar += tally.unfamiliar
        if (outside := self._scene.outside(window)) is not None:  # not asked for, which differs from not observed
            pixels, hectares = self._areas.tally(window, outside.view(np.uint8))
            self._pixels[NONE] -= pixels[1]
            self._hectares[NONE] -= hectares[1]

        row, col = -(-window.row // self._step), -(-window.col // self._step)
        place = slice(row, row + tile.image.shape[1]), slice(col, col + tile.image.shape[2])
        with np.errstate(over="ignore"):  # a float64 image's nodata
            self._preview.image[:, *place] = tile.image
        for layer in "classes", "confidence", "unfamiliar":
            getattr(self._preview, layer)[place] = thinned(getattr(tile.decision, layer), window, self._step)

    def report_fields(self) -> dict[str, Any]:
        """Refuses a map with no observed pixel."""
        pixels, hectares = self._pixels[: self._class_count], self._hectares[: self._class_count]
        if not (observed := int(pixels.sum())):
            raise InputError(f"Every pixel of {self._scene.name} that was to be mapped is nodata or masked.")
        unobserved = int(self._pixels[NONE])
        if self._areas.known:
            areas = Areas(pixels, hectares, unobserved, float(self._hectares[NONE]) if unobserved else 0.0)
        else:
            areas = Areas(pixels, None, unobserved, None)
        return {
            "preview": self._preview,
            "areas": areas,
            "mean_confidence": self._confidence / observed / 100,
            "unfamiliar_share": self._unfamiliar / observed,
        }
