"""The spatial context of a map: what is measured around each pixel, and how it moves the pixel's probabilities."""

from typing import NamedTuple

import numpy as np

from vicinal.context import grain
from vicinal.context.edges import Edges
from vicinal.context.smoothing import smooth
from vicinal.context.territory import Territory
from vicinal.mapping.classes import Rule
from vicinal.mapping.features import Tile

FEATURE_STEPS = 1, 1
STEPS = 1, 2, 4, 8, 4, 2, 1
HALO = grain.HALO + sum(FEATURE_STEPS) + sum(STEPS)
FINE, COARSE = 0.4, 0.7  # the grains between which smoothing goes from least to most
CAUTIOUS_BELOW = 0.6  # in a scene of finer grain than this, a patch that seems coarse is often chance
LEAST_REACH = 0.08
LEAST_PULL = 0.3  # of training polygons in fine grain, as a share of their pull in coarse grain
OWN_SAY = 0.2  # the power of a pixel's own likelihood in its final probabilities, in fine grain


class Gauges(NamedTuple):
    """Scales measured once on a sample of the scene, so that every tile uses the same."""

    spectral: Edges  # between any different covers
    thematic: Edges  # along the directions that separate the classes
    variance: float  # of the pixel-wise probabilities
    caution: float  # taken from every pixel's grain

    @classmethod
    def of(cls, sample: Tile, pixelwise: np.ndarray, positions: np.ndarray, edges: tuple[Edges, Edges]) -> "Gauges":
        variance = float(np.take(pixelwise, positions, axis=1).var(axis=1, dtype=float).sum())
        usual = grain.grain(sample.canvas, pixelwise, sample.valid, variance)[positions].clip(0, 1).mean(dtype=float)
        return cls(*edges, variance, max(CAUTIOUS_BELOW - float(usual), 0))


class Surroundings(NamedTuple):
    """A tile with smoothed features, and the planes that steer the rest of its smoothing."""

    tile: Tile
    coarseness: np.ndarray  # from 0 to 1
    costs: np.ndarray  # (2, size) of steps to the right and down
    spare: np.ndarray  # room for as many planes as there are features or classes

    @classmethod
    def of(cls, tile: Tile, pixelwise: np.ndarray, gauges: Gauges) -> "Surroundings":
        """Smooths the tile's features in place. `pixelwise` holds each pixel's probabilities by itself."""
        canvas, features, valid = tile
        ratio = grain.grain(canvas, pixelwise, valid, gauges.variance) - np.float32(gauges.caution)
        coarseness = np.square(np.clip((ratio - FINE) / (COARSE - FINE), 0, 1))
        costs, thematic = gauges.spectral.costs(*tile), gauges.thematic.costs(*tile)
        spare = canvas.planes(max(len(features), len(pixelwise)))
        smooth(canvas, features, spare[: len(features)], costs, coarseness, FEATURE_STEPS, (0, canvas.height))
        return cls(tile, coarseness, np.add(costs, thematic, out=costs), spare)

    def probabilities(self, rule: Rule, planes: np.ndarray, pull: float, rows: tuple[int, int]) -> None:
        """Turn `planes` from each class's nearness to its training into smoothed probabilities, between these rows."""
        canvas, margin = self.tile.canvas, sum(STEPS)
        local_pull = np.float32(pull) * (LEAST_PULL + (1 - LEAST_PULL) * self.coarseness)
        rule.score(self.tile, canvas.span(rows[0] - margin, rows[1] + margin), planes, local_pull)
        reach = LEAST_REACH + (1 - LEAST_REACH) * self.coarseness
        smooth(canvas, planes, self.spare[: len(planes)], self.costs, reach, STEPS, rows)

    def own_say(self) -> np.ndarray:
        """Thin roads and small roofs survive if each pixel's own spectrum is heard once more."""
        return OWN_SAY * (1 - self.coarseness)


class Context(NamedTuple):
    """All that a map with context needs beyond the pixel-wise rule."""

    gauges: Gauges
    rule: Rule  # for smoothed features
    territory: Territory
    pull: float  # the log-density that a class gains inside its own training polygons
    power: float = 1.0  # calibrates the probabilities
