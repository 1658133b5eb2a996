"""From the rasters and options that a user gives to the layers of a scene."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from vicinal.errors import InputError
from vicinal.io.bands import empty_bands, find_bands, is_true_alpha, no_such_band
from vicinal.io.chunks import ChunkStore
from vicinal.io.masks import OPAQUE, Rule, check_rule, fmask_codes, parse_mask, recognised_rule
from vicinal.io.missing import USUAL_NODATA, both, observed
from vicinal.io.placement import Placement
from vicinal.io.raster import Patch, Raster
from vicinal.io.raster_file import open_file
from vicinal.io.xarrays import open_arrays
from vicinal.messages import listing
from vicinal.tiles import Window

MaskBand = tuple[Raster, int, Rule]


@dataclass(frozen=True)
class Layer:
    """What a scene takes from one raster: measurements or, with a rule, a mask."""

    placement: Placement
    bands: tuple[int, ...]
    nodata: tuple[tuple[float, ...], ...] = ()  # of each band
    rule: Rule | None = None

    def read(self, raster: Raster, window: Window) -> Patch:
        values, valid = self.placement.read(raster, self.bands, window)
        if self.rule is None:
            return Patch(values, both(valid, observed(values, self.nodata)))
        kept = self.rule.keeps(values[0])
        return Patch(values[:0], kept if valid is None else kept | ~valid)


def open_rasters(source: Any, store: ChunkStore, notes: list[str]) -> list[Raster]:
    return (
        [open_file(os.fspath(source), store, notes)] if isinstance(source, str | os.PathLike) else open_arrays(source)
    )


def open_masks(mask: Any, store: ChunkStore, notes: list[str]) -> list[MaskBand]:
    source, token, rule = parse_mask(mask)
    found = []
    for raster in open_rasters(source, store, notes):
        if token is not None:
            bands = find_bands(raster, token)
            if not bands:
                raise no_such_band(raster, token)
        elif len(raster.bands) == 1 or not raster.files:
            bands = list(range(len(raster.bands)))
        else:
            bands = [band for band in range(len(raster.bands)) if recognised_rule(raster, band)]
            if not bands:
                raise InputError(f"The mask {raster.name} has {len(raster.bands)} bands; name one, as FILE:BAND=RULE.")
        for band in bands:
            check_rule(raster, band, rule)
            found.append((raster, band, rule))
    return found


def sort_bands(
    raster: Raster, asked: list[int] | None, given_masks: Sequence[MaskBand], notes: list[str]
) -> tuple[list[int], list[MaskBand]]:
    """A raster's measurements and its own masks. A band that was asked for is always a measurement."""
    measurements, masks = [], []
    for band, about in enumerate(raster.bands):
        which = f"Band {band + 1} of {raster.name}"
        if asked is not None and band in asked:
            continue
        if about.colour == "alpha" and is_true_alpha(raster, band):
            masks.append((raster, band, OPAQUE))
            notes.append(f"{which} is transparency (alpha), so it marks missing pixels and is not a feature.")
        elif asked is not None:
            continue
        elif any(band == other and _same_file(raster, mask) for mask, other, _ in given_masks):
            notes.append(f"{which} is a mask, so it is not a feature.")
        elif rule := recognised_rule(raster, band):
            masks.append((raster, band, rule))
            notes.append(
                f"{which} is a cloud mask ({rule.product}), so it hides clouds and is not a feature; "
                "choose the bands with --bands to do without it."
            )
        else:
            measurements.append(band)
            if about.colour == "alpha":
                notes.append(f"{which} is tagged as alpha but holds measurements, so it was kept as a feature.")
            if about.colour == "palette":
                notes.append(f"{which} has a colour table; its numbers were used, not its colours.")
    if asked is None and len(measurements) > 2 and (codes := fmask_codes(raster, measurements[-1])):
        number = measurements[-1] + 1
        notes.append(
            f"Band {number} of {raster.name} was used as a feature, but its values ({listing(codes)}) look like a "
            f"cloud mask's; if it is one, add --mask {raster.name}:{number}=fmask."
        )
    return measurements if asked is None else asked, masks


def observed_bands(
    raster: Raster, bands: list[int], nodata: float | None, notes: list[str]
) -> dict[int, tuple[float, ...]]:
    """The nodata values of each of these bands that has any observation."""
    extra: tuple[float, ...] = () if nodata is None else (float(nodata),)
    if nodata is None and raster.dtype.kind != "u":
        tagged = {mark for band in bands for mark in raster.bands[band].nodata}
        samples = [raster.read(bands, window).values for window in raster.sample_windows()]
        extra = tuple(float(m) for m in USUAL_NODATA if m not in tagged and any(np.any(s == m) for s in samples))
        notes.extend(
            f"The value {mark:g} in {raster.name} was taken as nodata, though no tag says so." for mark in extra
        )
    marks = {band: (*raster.bands[band].nodata, *extra) for band in bands}
    empty = empty_bands(raster, bands, marks)
    if empty:
        numbers = listing((band + 1 for band in empty), 20)
        notes.append(f"In {raster.name}, band {numbers} is empty (nodata everywhere) and was left out.")
    return {band: own for band, own in marks.items() if band not in empty}


def _same_file(first: Raster, second: Raster) -> bool:
    return (
        bool(first.files)
        and first.name == second.name
        and {*map(os.path.realpath, first.files)} == {*map(os.path.realpath, second.files)}
    )
