"""An area of interest."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely

from vicinal.errors import InputError
from vicinal.io.grid import Grid
from vicinal.io.outlines import Outline, nowhere, outlines, single_parts, to_pixels
from vicinal.io.vectors import read_features
from vicinal.tiles import Window


@dataclass(frozen=True, eq=False)
class Region:
    parts: list[Outline]
    boxes: np.ndarray  # (parts, 4), their windows

    def cover(self, window: Window) -> np.ndarray:
        """The pixels whose centres lie in any part."""
        covered = np.zeros((window.height, window.width), bool)
        starts, ends = self.boxes[:, :2], self.boxes[:, :2] + self.boxes[:, 2:]
        near = ((starts < np.add(window[:2], window[2:])) & (ends > window[:2])).all(axis=1)
        for part in (self.parts[position] for position in np.flatnonzero(near)):
            if shared := part.window.overlap(window):
                covered[shared.within(window)] |= part.cover(shared)
        return covered


def read_region(source: Any, grid: Grid, image: str, notes: list[str]) -> Region:
    features = read_features(source, notes=notes)
    shapes, _ = single_parts(to_pixels(features, grid, notes))
    polygons = shapes[shapely.get_dimensions(shapes) == 2]
    if len(shapes) > len(polygons):
        if not len(polygons):
            raise InputError(f"An area of interest needs polygons, but {features.name} has only points or lines.")
        notes.append(f"The points and lines of {features.name} are no part of the area of interest.")
    parts = [part for part in outlines(polygons, grid.shape) if part]
    if not parts:
        raise nowhere(features, grid, image)
    return Region(parts, np.array([part.window for part in parts]))
