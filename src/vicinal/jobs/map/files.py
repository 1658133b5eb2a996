"""The files that a map is saved as."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from vicinal.io.grid import Grid
from vicinal.io.labels import Legend
from vicinal.io.raster_writers import confidence_writer, map_writer, probability_writer
from vicinal.jobs.map.tile import MappedTile

MAP, CONFIDENCE, PROBABILITIES = "map.tif", "confidence.tif", "probabilities.tif"
PARCELS, MODEL = "parcels.gpkg", "model.json"


def output_names(probabilities: bool, parcels: bool) -> list[str]:
    optional = [PROBABILITIES] * probabilities + [PARCELS] * parcels
    return [MAP, CONFIDENCE, *optional, MODEL, "report.html", "report.json"]


@contextmanager
def tile_writer(
    folder: Path, grid: Grid, legend: Legend, probabilities: bool
) -> Iterator[Callable[[MappedTile], None]]:
    writers = {
        "classes": map_writer(folder / MAP, grid, legend),
        "confidence": confidence_writer(folder / CONFIDENCE, grid),
    }
    if probabilities:
        writers["probabilities"] = probability_writer(folder / PROBABILITIES, grid, legend)
    with ExitStack() as stack:
        writes = {layer: stack.enter_context(writer) for layer, writer in writers.items()}

        def write_tile(tile: MappedTile) -> None:
            for layer, write in writes.items():
                write(tile.window, getattr(tile.decision, layer))

        yield write_tile
