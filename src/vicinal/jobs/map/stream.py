"""A whole scene as a stream of mapped tiles."""

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from functools import partial
from typing import Any

from vicinal.io.areas import PixelAreas
from vicinal.io.scene import Scene
from vicinal.jobs.map.survey import workplace
from vicinal.jobs.map.tile import MappedTile, TileMapper, tile_side
from vicinal.mapping.model import SceneModel
from vicinal.report.content import PREVIEW_SIDE
from vicinal.tiles import Window


class TileStream:
    def __init__(
        self, scene: Scene, classifier: SceneModel, probabilities: bool, scheduler: Any, notes: list[str]
    ) -> None:
        self.scene, self.scheduler = scene, scheduler
        preview_step = -(-max(scene.grid.shape) // PREVIEW_SIDE)
        areas = PixelAreas(scene.grid, notes)
        self.mapper = TileMapper(classifier, probabilities, areas, scene.preview_bands, preview_step)
        self.windows = scene.tiles(tile_side(classifier.halo, len(scene.band_names), len(classifier.priors)))

    def with_halo(self, core: Window) -> Window:
        return core.grown(self.mapper.classifier.halo, self.scene.grid.shape)

    @contextmanager
    def tiles(self, parcels: Mapping[tuple[int, int], Any]) -> Iterator[Iterator[MappedTile]]:
        """Tiles in reading order. `parcels` holds the TileParcels of each tile that has any, by its first pixel."""
        tasks = ((self.with_halo(core), partial(self.mapper, core, parcels.get(core[:2]))) for core in self.windows)
        with workplace(self.scheduler) as survey_of, closing(self.scene):
            tiles: Any = survey_of(self.scene)(tasks)
            with closing(tiles):  # so that no thread is still reading when a failure is handled
                yield tiles
