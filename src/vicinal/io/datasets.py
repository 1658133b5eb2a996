"""What an open GDAL dataset says of itself, and where that needs a second look."""

import os
from typing import Any

import numpy as np
from affine import Affine
from rasterio.enums import MaskFlags

from vicinal.errors import InputError
from vicinal.io.gdal import open_raster, tiff_block
from vicinal.io.grid import Grid, apply
from vicinal.limits import check_limit
from vicinal.messages import listing

LEAST_CHUNK_SIDE = 256
LEAST_CHUNK_PIXELS = LEAST_CHUNK_SIDE**2


def grid_of(dataset: Any, name: str, notes: list[str]) -> Grid:
    """Control points stand in for a geotransform if one fits them all to half a pixel."""
    points, crs = dataset.gcps
    if dataset.transform.is_identity and len(points) >= 3:
        x, y, cols, rows = np.array([[point.x, point.y, point.col, point.row] for point in points]).T
        fitted = np.linalg.lstsq(np.column_stack([cols, rows, np.ones(len(points))]), np.column_stack([x, y]))
        transform = Affine(*fitted[0].T.ravel().tolist())
        if (
            fitted[2] == 3
            and not transform.is_degenerate
            and np.allclose(apply(~transform, x, y), [cols, rows], 0, 0.5)
        ):
            notes.append(f"The raster {name} has no geotransform, so one was fitted to its control points.")
            return Grid(dataset.shape, transform, crs or None)
    if dataset.transform.is_identity and (points or dataset.rpcs):
        notes.append(
            f"The control points or RPCs of {name} were not used; to keep its place, apply them with gdalwarp."
        )
        return Grid(dataset.shape, dataset.transform, None)
    return Grid(dataset.shape, dataset.transform, dataset.crs or None)


def check_dataset(dataset: Any, path: str) -> None:
    if not dataset.count:
        parts = [name for key, name in dataset.tags(ns="SUBDATASETS").items() if key.endswith("_NAME")]
        names = listing((f"'{name}'" for name in parts or dataset.subdatasets), 30)
        raise InputError(f"{path} has no bands of its own; give one or more of its subdatasets: {names or 'none'}.")
    check_limit("bands", dataset.count, f"make a file with fewer than {path} has")
    if any("complex" in dtype for dtype in dataset.dtypes):
        raise InputError(f"{path} holds complex numbers; convert them to amplitude or decibels first.")
    if dataset.transform.is_degenerate:
        raise InputError(f"The geotransform of {path} gives its pixels no size; mend or remove it.")
    if os.path.isfile(path) and (size := os.path.getsize(path)) < (least := _least_size(dataset)):
        raise InputError(f"{path} is cut short: it has {size:,} bytes, and its header promises {least:,}.")


def _least_size(dataset: Any) -> int:
    """Past the end of an ENVI file, or of a TIFF's strips when they are read directly, GDAL reports no failure."""
    if dataset.driver == "ENVI" and dataset.tags(ns="ENVI").get("file_compression") != "1":
        return _pixel_bytes(dataset)
    if dataset.driver != "GTiff":
        return 0
    row, col = ((side - 1) // block for side, block in zip(dataset.shape, dataset.block_shapes[0], strict=True))
    return max(sum(tiff_block(dataset, band, row, col)) for band in dataset.indexes)


def _pixel_bytes(dataset: Any) -> int:
    return dataset.count * dataset.height * dataset.width * np.dtype(dataset.dtypes[0]).itemsize


def mask_band(number: int, flags: set[MaskFlags]) -> int | None:
    """None where GDAL's mask only restates a nodata value or an alpha band, which are judged from the values."""
    if flags & {MaskFlags.all_valid, MaskFlags.alpha} or flags == {MaskFlags.nodata}:
        return None
    return 1 if MaskFlags.per_dataset in flags else number


def chunk_shape(dataset: Any) -> tuple[int, int] | None:
    """Whole blocks of the file, and enough to be worth a call; None for a TIFF that can be read directly."""
    is_plain = dataset.driver == "GTiff" and dataset.compression is None and os.path.isfile(dataset.name)
    if is_plain and os.path.getsize(dataset.name) >= _pixel_bytes(dataset):
        return None
    height, width = dataset.block_shapes[0]
    if dataset.driver == "VRT" and len(dataset.files) > 1 and os.path.isfile(dataset.files[1]):
        with open_raster(dataset.files[1]) as source:  # a VRT's own blocks say nothing of the cost
            if source.count:
                height, width = source.block_shapes[0]
                width = dataset.width if width >= source.width else width
    if width >= dataset.width:
        return height * -(-LEAST_CHUNK_PIXELS // (height * dataset.width)), dataset.width
    return height * -(-LEAST_CHUNK_SIDE // height), width * -(-LEAST_CHUNK_SIDE // width)
