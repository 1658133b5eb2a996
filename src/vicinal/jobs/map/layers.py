"""A map as arrays: in memory, or lazy and georeferenced."""

from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from vicinal.io.labels import Legend
from vicinal.io.raster_writers import NONE, code_table
from vicinal.jobs.extras import needs_extra
from vicinal.jobs.map.stream import TileStream
from vicinal.jobs.map.tile import MappedTile, TileMapper
from vicinal.tiles import Pixels, Window


class Layers(NamedTuple):
    """The values of map.tif, confidence.tif and probabilities.tif."""

    map: np.ndarray  # (height, width) class codes, or `nodata`
    confidence: np.ndarray  # (height, width) percent, or 255
    probabilities: np.ndarray | None  # (classes, height, width), or NaN; None unless they were asked for
    nodata: int


def read_layers(stream: TileStream, legend: Legend) -> Layers:
    codes, grid = code_table(legend), stream.scene.grid
    chances = np.empty((len(legend), *grid.shape), np.float32) if stream.mapper.probabilities else None
    layers = Layers(np.empty(grid.shape, codes.dtype), np.empty(grid.shape, np.uint8), chances, int(codes[NONE]))
    with stream.tiles({}) as tiles:
        for tile in tiles:
            for whole, part in zip(layers, _arrays(tile, codes), strict=False):
                whole[..., *tile.window.within(grid.window)] = part  # type: ignore[index]
    return layers


def lazy_layers(stream: TileStream, legend: Legend) -> Any:
    """An xarray Dataset with a Dask chunk for each tile. Its variables share the tile's one computation."""
    with needs_extra("dask", "A lazy map"):
        import dask.array as da
        import xarray as xr

        from vicinal.io.xarrays import georeferenced
        from vicinal.jobs.map.cluster import delayed_call

    codes, scene = code_table(legend), stream.scene
    calls: dict[Window, Any] = {
        core: delayed_call(scene, stream.with_halo(core), partial(_tile_arrays, stream.mapper, codes, core))
        for core in stream.windows
    }
    rows = [list(row) for _, row in groupby(sorted(stream.windows), lambda core: core.row)]

    def layer(at: int, dtype: Any, *bands: int) -> Any:
        return da.block(
            [[da.from_delayed(calls[core][at], (*bands, *core[2:]), dtype) for core in row] for row in rows]
        )

    variables = [
        georeferenced(layer(0, codes.dtype), scene.grid, "map", int(codes[NONE])),
        georeferenced(layer(1, np.uint8), scene.grid, "confidence", NONE),
    ]
    variables[0].attrs |= {"class_codes": list(legend.codes), "class_names": list(legend.names)}
    if stream.mapper.probabilities:
        chances = layer(2, np.float32, len(legend))
        variables.append(georeferenced(chances, scene.grid, "probabilities", np.nan, list(legend.names)))
    return xr.Dataset({variable.name: variable for variable in variables})


def _tile_arrays(mapper: TileMapper, codes: np.ndarray, core: Window, pixels: Pixels) -> list[np.ndarray]:
    return _arrays(mapper(core, None, pixels), codes)


def _arrays(tile: MappedTile, codes: np.ndarray) -> list[np.ndarray]:
    decision = tile.decision
    optional = [] if decision.probabilities is None else [decision.probabilities]
    return [codes[decision.classes], decision.confidence, *optional]
